package web

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
)

const idempotencyHeader = "Idempotency-Key"

func (s *Server) messageRoutes() []route {
	bytes := content{media: "application/octet-stream"}
	return []route{
		page("/search", viewer, s.showSearch),
		page("/messages/{id}", viewer, s.showMessage),
		page("/messages/{id}/body", operator, s.getBody).audited("download a body"),
		get(apiRoot+"/search", viewer, "Finds messages in all channels by field, id, trace id or source id.", s.getSearch).with("q", "limit"),
		get(apiRoot+"/messages/{id}", viewer, "Gives a message with its history.", s.getMessage),
		raw(http.MethodGet, apiRoot+"/messages/{id}/body", operator, "Gives a message's bytes, as received or final.", s.getBody).
			audited("download a body").with("version").gives(http.StatusOK, bytes),
		raw(http.MethodPost, apiQueue+"/messages", operator, "Stores the request's body as a message.", s.postMessage).
			audited("send a message").with("key").takes(bytes).gives(http.StatusCreated, jsonOf[sentJSON]()),
	}
}

type sentJSON struct {
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty"`
}

func (s *Server) postMessage(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	body, err := readBody(w, r, s.engine.Options().MaxBody)
	if err != nil {
		return err
	}
	m := devices.NewMessage(body)
	m.Key, m.SourceID = r.URL.Query().Get("key"), r.Header.Get(idempotencyHeader)
	id, duplicate, err := q.Enqueue(r.Context(), m)
	if err != nil {
		return err
	}
	if detail(r, "message %s", id); duplicate {
		return writeJSON(w, http.StatusOK, sentJSON{id, true})
	}
	w.Header().Set("Location", apiRoot+"/messages/"+id)
	return writeJSON(w, http.StatusCreated, sentJSON{ID: id})
}

func (s *Server) getMessage(r *http.Request) (messageJSON, error) {
	m, err := s.engine.Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return messageJSON{}, err
	}
	return messageToJSON(m), nil
}

// getBody sends a body as a download, so that no browser ever runs one as our page.
func (s *Server) getBody(w http.ResponseWriter, r *http.Request) error {
	version := cmp.Or(r.URL.Query().Get("version"), "received")
	if version != "received" && version != "final" {
		return invalid("the version is received or final, not %.64q", version)
	}
	id := chi.URLParam(r, "id")
	body, err := s.engine.Body(r.Context(), id, version == "final", 0)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%s-%s"`, id, version))
	write(w, http.StatusOK, "application/octet-stream", body)
	return nil
}

type foundJSON struct {
	Messages []summaryJSON `json:"messages"`
}

func (s *Server) getSearch(r *http.Request) (foundJSON, error) {
	query := r.URL.Query()
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return foundJSON{}, err
	}
	found, err := s.engine.Search(r.Context(), query.Get("q"), limit)
	return foundJSON{each(found, summaryToJSON)}, err
}
