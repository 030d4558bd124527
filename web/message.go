package web

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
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
		route.Get(route.APIRoot+"/search", auth.Viewer, searchDescription, s.getSearch).WithQuery("q", "limit"),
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
			"Gives a message's bytes, as received or final, or as the step with that index in the history sent them. "+
				"If only the start was kept, the header Sluice-Full-Size has the whole size, and the file's name says so. "+
				"The response is 410 if the body was erased or not kept.",
			s.getBody).
			Audited("download a body").WithQuery("version", "step").Returns(http.StatusOK, route.Content{MediaType: "application/octet-stream"}),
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

func parseVersion(text string) (inspect.BodyVersion, error) {
	version := cmp.Or(inspect.BodyVersion(text), inspect.Received)
	if !slices.Contains([]inspect.BodyVersion{inspect.Received, inspect.Final}, version) {
		return "", problem.Invalid("the version is received or final, not %.64q", version)
	}
	return version, nil
}
