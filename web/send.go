package web

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const sendAction = "send a message"

// sendServer serves the routes that send messages to a queue.
type sendServer struct{ *Server }

func (s sendServer) sendRoutes() []route.Route {
	sent := route.JSON[sentJSON]()
	return []route.Route{
		route.Page(queuePattern+"/send", auth.Operator, s.showSend),
		route.RawForm(queuePattern+"/send", auth.Operator, sendAction, s.submitSend),
		route.Raw(http.MethodPost, apiQueue+"/messages", auth.Operator,
			"Stores the request's body as a message, skipping the devices before the queue; copy=ID makes it an edited copy. "+
				"An Idempotency-Key header is its source id, so a repeat gets 200 with duplicate set. "+
				"If a synchronous queue fails it, taken_by and maybe_taken_by name the destinations that got it.",
			s.postMessage).
			ForIntake().Audited(sendAction).MergingAudit(isNoCopy).WithQuery("key", "copy").
			Accepts(route.Content{MediaType: "application/octet-stream"}).Returns(http.StatusCreated, sent),
		route.Raw(http.MethodPost, apiQueue+"/send", auth.Operator,
			"Stores a message from up to 1MB of JSON. With copy_of it is an edited copy, which keeps what the request leaves out, "+
				"joins the original's trace, starts where that did and bypasses the queue's dedup. "+
				"A copy of an errored, shelved or retrying message replaces it: the answer has replaces, and a second fix gets 409. "+
				"state and reason are set if the message was filtered or errored at once.",
			s.postDraft).
			ForIntake().Audited(sendAction).Accepts(route.JSON[draftJSON]()).Returns(http.StatusCreated, sent),
	}
}

func isNoCopy(r *http.Request) bool { return r.URL.Query().Get("copy") == "" }

type sentJSON struct {
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty"`
	// Replaces is the original that the message has closed.
	Replaces string `json:"replaces,omitempty"`
	// State and Reason are set if the message was filtered or errored when it was stored.
	State  record.State `json:"state,omitempty"`
	Reason string       `json:"reason,omitempty"`
}

func (s sendServer) postMessage(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	body, reservation, err := readMessages(w, r, q, s.node.Options().MaxBody)
	if err != nil {
		return err
	}
	defer reservation.Release()
	query := r.URL.Query()
	d := operate.Draft{CopyOf: query.Get("copy"), Body: body}
	d.Charset = formats.CharsetOfContentType(r.Header.Get("Content-Type"))
	if query.Has("key") {
		d.Key = new(query.Get("key"))
	}
	return sendDraft(w, r, q, d)
}

type draftJSON struct {
	CopyOf     string               `json:"copy_of,omitempty"`
	Body       *string              `json:"body,omitempty"`
	BodyBase64 *string              `json:"body_base64,omitempty"`
	Key        *string              `json:"key,omitempty"`
	Metadata   map[string]valueJSON `json:"metadata,omitempty"`
}

func (in draftJSON) draft() (d operate.Draft, err error) {
	d = operate.Draft{CopyOf: in.CopyOf, Key: in.Key}
	switch {
	case in.Body != nil && in.BodyBase64 != nil:
		return d, problem.Invalid(`give "body" or "body_base64", not both`)
	case in.Body != nil:
		d.Body = []byte(*in.Body)
		d.IsText = true
	case in.BodyBase64 != nil:
		if d.Body, err = base64.StdEncoding.DecodeString(*in.BodyBase64); err != nil {
			return d, problem.Invalid(`"body_base64" cannot be read: %v`, err)
		}
	case in.CopyOf == "":
		return d, problem.Invalid(`give "body", "body_base64" or "copy_of"`)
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

// parse validates and converts one metadata entry that a user supplied.
func (v valueJSON) parse(name string) (devices.Value, error) {
	value := devices.Value{Type: v.Type, Label: v.Label, Data: v.Value}
	valid := true
	switch v.Type {
	case "", devices.TypeText:
		value.Type = devices.TypeText
	case devices.TypeNumber:
		value.Data = strings.TrimSpace(v.Value)
		valid = json.Valid([]byte(value.Data)) && strings.ContainsAny(value.Data[:1], "-0123456789")
	case devices.TypeJSON:
		valid = json.Valid([]byte(v.Value))
	case devices.TypeBinary:
		data, err := base64.StdEncoding.DecodeString(v.Value)
		value.Data = string(data)
		valid = err == nil
	default:
		return value, problem.Invalid("the metadata %.64q has the type %.64q; the types are text, number, json and binary", name, v.Type)
	}
	if name == "" {
		return value, problem.Invalid("an entry of the metadata has no name")
	}
	if !valid {
		want := map[devices.Type]string{devices.TypeNumber: "a number", devices.TypeJSON: "JSON", devices.TypeBinary: "base64"}
		return value, problem.Invalid("the metadata %.64q is not %s, as its type says", name, want[v.Type])
	}
	return value, nil
}

func (s sendServer) postDraft(w http.ResponseWriter, r *http.Request) error {
	q, err := s.loadedQueue(r)
	if err != nil {
		return err
	}
	reservation, err := reserveMemory(w, r, q, route.MaxJSON)
	if err != nil {
		return err
	}
	defer reservation.Release()
	var in draftJSON
	if err := route.ReadJSON(w, r, &in); err != nil {
		return err
	}
	d, err := in.draft()
	if err != nil {
		return err
	}
	return sendDraft(w, r, q, d)
}

// sendDraft sends the draft of an API request, and writes the answer.
func sendDraft(w http.ResponseWriter, r *http.Request, q *operate.Queue, d operate.Draft) error {
	d.Token = r.Header.Get(idempotencyHeader)
	d.Trace = devices.TraceInHeader(r.Header.Values)
	d.By = auth.CallerOf(r).Name
	sent, err := q.Send(r.Context(), d)
	if err != nil {
		auditReached(r, err)
		return err
	}
	auditSent(r, d, sent)
	out := sentJSON{ID: sent.ID, Duplicate: sent.Duplicate}
	if sent.Replaced {
		out.Replaces = d.CopyOf
	}
	if sent.IsStopped() {
		out.State = sent.State
		out.Reason = sent.Reason
	}
	if sent.Duplicate || sent.ID == "" {
		return route.WriteJSON(w, http.StatusOK, out)
	}
	w.Header().Set("Location", route.APIRoot+"/messages/"+sent.ID)
	return route.WriteJSON(w, http.StatusCreated, out)
}

// auditReached records in the audit log which destinations received, or may have received, a message whose send
// failed.
func auditReached(r *http.Request, err error) {
	send, _ := errors.AsType[operate.SendError](err)
	if reached := slices.Concat(send.Took, send.MayHaveTaken); len(reached) > 0 {
		route.SetAuditDetail(r, "the send failed, after it reached %s", strings.Join(reached, " and "))
	}
}

func auditSent(r *http.Request, d operate.Draft, sent operate.Sent) {
	id := cmp.Or(sent.ID, "that was not stored")
	switch {
	case d.CopyOf == "":
		route.SetAuditDetail(r, "message %s", id)
	case sent.Replaced:
		route.SetAuditDetail(r, "message %s, an edited copy of message %s, which it replaces", id, d.CopyOf)
	default:
		route.SetAuditDetail(r, "message %s, an edited copy of message %s", id, d.CopyOf)
	}
}
