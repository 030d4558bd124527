package web

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
)

const sendAction = "send a message"

func (s *Server) sendRoutes() []route {
	sent := jsonOf[sentJSON]()
	return []route{
		page(queuePattern+"/send", operator, s.showSend),
		{method: http.MethodPost, pattern: queuePattern + "/send", least: operator, action: sendAction, serve: s.submitSend},
		raw(http.MethodPost, apiQueue+"/messages", operator, "Stores the request's body as a message, or as an edited copy of one.", s.postMessage).
			bringing().audited(sendAction).folding(isNoCopy).with("key", "copy").
			takes(content{media: "application/octet-stream"}).gives(http.StatusCreated, sent),
		raw(http.MethodPost, apiQueue+"/send", operator, "Stores a message with a key and metadata, or an edited copy of one.", s.postDraft).
			bringing().audited(sendAction).takes(jsonOf[draftJSON]()).gives(http.StatusCreated, sent),
	}
}

func isNoCopy(r *http.Request) bool { return r.URL.Query().Get("copy") == "" }

type sentJSON struct {
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty"`
}

func (s *Server) postMessage(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	body, hold, err := readMessages(w, r, q, s.engine.Options().MaxBody)
	if err != nil {
		return err
	}
	defer hold.Release()
	query := r.URL.Query()
	d := engine.Draft{CopyOf: query.Get("copy"), Body: body, Token: r.Header.Get(idempotencyHeader)}
	if query.Has("key") {
		d.Key = new(query.Get("key"))
	}
	var sent sentJSON
	if d.CopyOf != "" {
		sent.ID, sent.Duplicate, err = q.Send(r.Context(), d)
	} else {
		m := devices.NewMessage(body)
		m.Key, m.SourceID = query.Get("key"), d.Token
		m.JoinTrace(devices.TraceInHeader(r.Header.Values))
		sent.ID, sent.Duplicate, err = q.Enqueue(r.Context(), m)
	}
	if err != nil {
		detailReach(r, err)
		return err
	}
	return writeSent(w, r, d, sent)
}

type draftJSON struct {
	CopyOf     string               `json:"copy_of,omitempty"`
	Body       *string              `json:"body,omitempty"`
	BodyBase64 *string              `json:"body_base64,omitempty"`
	Key        *string              `json:"key,omitempty"`
	Metadata   map[string]valueJSON `json:"metadata,omitempty"`
}

func (in draftJSON) draft() (d engine.Draft, err error) {
	d = engine.Draft{CopyOf: in.CopyOf, Key: in.Key}
	switch {
	case in.Body != nil && in.BodyBase64 != nil:
		return d, invalid(`give "body" or "body_base64", not both`)
	case in.Body != nil:
		d.Body = []byte(*in.Body)
	case in.BodyBase64 != nil:
		if d.Body, err = base64.StdEncoding.DecodeString(*in.BodyBase64); err != nil {
			return d, invalid(`"body_base64" cannot be read: %v`, err)
		}
	case in.CopyOf == "":
		return d, invalid(`give "body", "body_base64" or "copy_of"`)
	}
	if in.Metadata != nil {
		d.Meta = devices.Metadata{}
	}
	for name, value := range in.Metadata {
		if d.Meta[name], err = value.parse(name); err != nil {
			return d, err
		}
	}
	return d, nil
}

// parse checks an entry of metadata that someone has written.
func (v valueJSON) parse(name string) (devices.Value, error) {
	value := devices.Value{Type: v.Type, Label: v.Label, Data: v.Value}
	fits := true
	switch v.Type {
	case "", devices.TypeText:
		value.Type = devices.TypeText
	case devices.TypeNumber:
		value.Data = strings.TrimSpace(v.Value)
		fits = json.Valid([]byte(value.Data)) && strings.ContainsAny(value.Data[:1], "-0123456789")
	case devices.TypeJSON:
		fits = json.Valid([]byte(v.Value))
	case devices.TypeBinary:
		data, err := base64.StdEncoding.DecodeString(v.Value)
		value.Data, fits = string(data), err == nil
	default:
		return value, invalid("the metadata %.64q has the type %.64q; the types are text, number, json and binary", name, v.Type)
	}
	if name == "" {
		return value, invalid("an entry of the metadata has no name")
	} else if !fits {
		want := map[devices.Type]string{devices.TypeNumber: "a number", devices.TypeJSON: "JSON", devices.TypeBinary: "base64"}
		return value, invalid("the metadata %.64q is not %s, as its type says", name, want[v.Type])
	}
	return value, nil
}

func (s *Server) postDraft(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	hold, err := takeRoom(w, r, q, maxJSON)
	if err != nil {
		return err
	}
	defer hold.Release()
	var in draftJSON
	if err := readJSON(w, r, &in); err != nil {
		return err
	}
	d, err := in.draft()
	if err != nil {
		return err
	}
	d.Token, d.Trace = r.Header.Get(idempotencyHeader), devices.TraceInHeader(r.Header.Values)
	id, duplicate, err := q.Send(r.Context(), d)
	if err != nil {
		detailReach(r, err)
		return err
	}
	return writeSent(w, r, d, sentJSON{id, duplicate})
}

func writeSent(w http.ResponseWriter, r *http.Request, d engine.Draft, sent sentJSON) error {
	if detailSent(r, d, sent.ID); sent.Duplicate || sent.ID == "" {
		return writeJSON(w, http.StatusOK, sent)
	}
	w.Header().Set("Location", apiRoot+"/messages/"+sent.ID)
	return writeJSON(w, http.StatusCreated, sent)
}

// detailReach notes for the audit log which destinations have a message whose send failed, or may have.
func detailReach(r *http.Request, err error) {
	send, _ := errors.AsType[engine.SendError](err)
	if reached := slices.Concat(send.Took, send.MayHaveTaken); len(reached) > 0 {
		detail(r, "the send failed, after it reached %s", strings.Join(reached, " and "))
	}
}

func detailSent(r *http.Request, d engine.Draft, id string) {
	if d.CopyOf == "" {
		detail(r, "message %s", id)
	} else {
		detail(r, "message %s, an edited copy of message %s", id, d.CopyOf)
	}
}
