package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
)

const idempotencyHeader = "Idempotency-Key"

func (s *Server) messageRoutes() []route {
	return []route{
		page("/search", viewer, s.showSearch),
		page("/traces/{id}", viewer, s.showTrace),
		page("/messages/{id}", viewer, s.showMessage),
		page("/messages/{id}/body", operator, s.getBody).audited("download a body"),
		get(apiRoot+"/search", viewer, "Finds messages in all channels by field, id, trace id or source id.", s.getSearch).with("q", "limit"),
		get(apiRoot+"/traces/{id}", viewer, "Says where a trace is, and gives its messages with their histories.", s.getTrace).with("message"),
		get(apiRoot+"/messages/{id}", viewer, "Gives a message with its history.", s.getMessage),
		raw(http.MethodGet, apiRoot+"/messages/{id}/body", operator, "Gives a message's bytes, as received or final.", s.getBody).
			audited("download a body").with("version").gives(http.StatusOK, content{media: "application/octet-stream"}),
	}
}

// viewed records that the caller is shown the content of a message or a trace. A viewer is shown none.
func (s *Server) viewed(r *http.Request, thing, id string) error {
	if caller(r).Role < operator {
		return nil
	}
	return s.audit(r, "view a "+thing, thing+" "+id)
}

func (s *Server) getMessage(r *http.Request) (messageJSON, error) {
	m, err := s.engine.Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return messageJSON{}, err
	}
	return messageToJSON(m), s.viewed(r, "message", formatID(m.ID))
}

func (s *Server) getTrace(r *http.Request) (traceJSON, error) {
	focus, err := parseFocus(r)
	if err != nil {
		return traceJSON{}, err
	}
	t, err := s.engine.Trace(r.Context(), chi.URLParam(r, "id"), focus...)
	if err != nil {
		return traceJSON{}, err
	}
	return traceToJSON(t), s.viewed(r, "trace", formatTrace(t.ID))
}

// getBody sends a body as a download, so that no browser ever runs one as our page.
func (s *Server) getBody(w http.ResponseWriter, r *http.Request) error {
	version, err := parseVersion(r.URL.Query().Get("version"))
	if err != nil {
		return err
	}
	id := chi.URLParam(r, "id")
	body, err := s.engine.Body(r.Context(), id, version == engine.Final, 0)
	if err != nil {
		return err
	}
	detail(r, "message %s, %s", id, version)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%s-%s"`, id, version))
	write(w, http.StatusOK, "application/octet-stream", body)
	return nil
}

func parseVersion(text string) (engine.Version, error) {
	version := cmp.Or(engine.Version(text), engine.Received)
	if !slices.Contains([]engine.Version{engine.Received, engine.Final}, version) {
		return "", invalid("the version is received or final, not %.64q", version)
	}
	return version, nil
}

type foundJSON struct {
	Messages []summaryJSON `json:"messages"`
	// Searched is set after a miss.
	Searched []searchedQueue `json:"searched,omitempty"`
}

func (s *Server) getSearch(r *http.Request) (foundJSON, error) {
	query := r.URL.Query()
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return foundJSON{}, err
	}
	found, err := s.engine.Search(r.Context(), query.Get("q"), limit)
	out := foundJSON{Messages: each(found, summaryToJSON)}
	if err == nil && len(found) == 0 {
		out.Searched, err = s.searched(r)
	}
	return out, err
}

func searchTerm(r *http.Request) string { return strings.TrimSpace(r.URL.Query().Get("q")) }
