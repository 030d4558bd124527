package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const idempotencyHeader = "Idempotency-Key"

// messageServer serves single messages, traces and the search.
type messageServer struct{ *Server }

func (s messageServer) messageRoutes() []route.Route {
	return []route.Route{
		route.Page("/search", auth.Viewer, s.showSearch),
		route.Page("/traces/{id}", auth.Viewer, s.showTrace),
		route.Page("/messages/{id}", auth.Viewer, s.showMessage),
		route.Page("/messages/{id}/body", auth.Operator, s.getBody).Audited("download a body"),
		route.Get(route.APIRoot+"/search", auth.Viewer,
			"Finds the newest messages whose id, trace id, source id or declared field is exactly q. "+
				"If there is none, searched lists the queues and their fields.",
			s.getSearch).
			WithQuery("q", "limit"),
		route.Get(route.APIRoot+"/traces/{id}", auth.Viewer,
			"Says where a trace is, and gives up to 25 of its first 1,000 messages with their histories. "+
				"left_out counts the rest of those, and more says that the trace is longer. message=ID puts that message first.",
			s.getTrace).
			WithQuery("message"),
		route.Get(route.APIRoot+"/messages/{id}", auth.Viewer,
			"Gives a message with its history. final is the message as it left or will resume, and cut marks a truncated body or "+
				"reply. A step with attempt 0 ran before the queue, or is an operator's action.",
			s.getMessage),
		route.Raw(http.MethodGet, route.APIRoot+"/messages/{id}/body", auth.Operator,
			"Gives a message's bytes, as received or final. The response is 410 if the body was erased.", s.getBody).
			Audited("download a body").WithQuery("version").Returns(http.StatusOK, route.Content{MediaType: "application/octet-stream"}),
	}
}

func (s messageServer) getMessage(r *http.Request) (messageJSON, error) {
	m, err := s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return messageJSON{}, err
	}
	return messageToJSON(m), nil
}

func (s messageServer) getTrace(r *http.Request) (traceJSON, error) {
	focus, err := parseFocus(r)
	if err != nil {
		return traceJSON{}, err
	}
	t, err := s.as(r.Context()).Trace(r.Context(), chi.URLParam(r, "id"), focus...)
	if err != nil {
		return traceJSON{}, err
	}
	return traceToJSON(t), nil
}

// getBody sends a body as a download, so that a browser never runs it as a page of this site.
func (s messageServer) getBody(w http.ResponseWriter, r *http.Request) error {
	version, err := parseVersion(r.URL.Query().Get("version"))
	if err != nil {
		return err
	}
	id := chi.URLParam(r, "id")
	body, err := s.as(r.Context()).Body(r.Context(), id, version == inspect.Final, 0)
	if err != nil {
		return err
	}
	route.SetAuditDetail(r, "message %s, %s", id, version)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%s-%s"`, id, version))
	route.Write(w, http.StatusOK, "application/octet-stream", body)
	return nil
}

func parseVersion(text string) (inspect.BodyVersion, error) {
	version := cmp.Or(inspect.BodyVersion(text), inspect.Received)
	if !slices.Contains([]inspect.BodyVersion{inspect.Received, inspect.Final}, version) {
		return "", problem.Invalid("the version is received or final, not %.64q", version)
	}
	return version, nil
}

type foundJSON struct {
	Messages []apitype.Summary `json:"messages"`
	// Searched is set if nothing was found.
	Searched []searchedQueue `json:"searched,omitempty"`
}

func (s messageServer) getSearch(r *http.Request) (foundJSON, error) {
	query := r.URL.Query()
	limit, err := route.ParseLimit(query.Get("limit"))
	if err != nil {
		return foundJSON{}, err
	}
	found, err := s.as(r.Context()).Search(r.Context(), query.Get("q"), limit)
	out := foundJSON{Messages: route.Map(found, summaryToJSON)}
	if err == nil && len(found) == 0 {
		out.Searched, err = s.searched(r)
	}
	return out, err
}

func searchTerm(r *http.Request) string { return strings.TrimSpace(r.URL.Query().Get("q")) }
