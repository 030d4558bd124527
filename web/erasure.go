package web

import (
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// erasureServer serves the erasure of one person. A value only ever arrives in the body of a POST, and is never audited.
type erasureServer struct{ *Server }

const eraseAction = "erase a person"

func (s erasureServer) erasureRoutes() []route.Route {
	return []route.Route{
		route.Page("/erasures", auth.Administrator, s.showErasures),
		route.Page("/erasures/{id}", auth.Administrator, s.showErasure),
		route.RawForm("/erasures/dry-run", auth.Administrator, eraseAction, s.submitDryRun),
		route.Form("/erasures", auth.Administrator, eraseAction, s.submitErasure),
		route.Raw(http.MethodPost, route.APIRoot+"/erasures", auth.Administrator,
			"Starts the erasure of the person who has a value in a declared field. Queued and delayed messages need waiting. "+
				"While the same request runs, it gives that erasure. With dry_run it changes nothing, and responds with 200 and the counts.",
			s.postErasure).
			Audited(eraseAction).Accepts(route.JSON[apitype.ErasureRequest]()).Returns(http.StatusAccepted, route.JSON[apitype.Erasure]()),
		route.Get(route.APIRoot+"/erasures", auth.Administrator, "Lists erasures, newest first.", s.getErasures).WithQuery("cursor"),
		route.Get(route.APIRoot+"/erasures/{id}", auth.Administrator,
			"Gives an erasure's progress or its receipt. The state is running, done or incomplete, and problems says why it is incomplete. "+
				"emptied counts messages that lost only their content, and mentions the other messages that still contain the value. "+
				"spared counts the relatives that stay as someone else's, and doubtful the records in which the value may be someone else's.",
			s.getErasure),
	}
}

func (s erasureServer) dryRun(r *http.Request, request record.ErasureRequest) (erasureView, error) {
	route.SetAuditDetail(r, "a dry run")
	result, err := s.node.Erasures.DryRun(r.Context(), request)
	return viewErasure(record.Erasure{ErasureRequest: request, ErasureResult: result}), err
}

func (s erasureServer) start(r *http.Request, request record.ErasureRequest, token string) (erasureView, error) {
	started, err := s.node.Erasures.Start(r.Context(), request, token)
	if err == nil {
		route.SetAuditDetail(r, "erasure %d, by the field %s", started.ID, started.Field)
	}
	return viewErasure(started), err
}

func (s erasureServer) postErasure(w http.ResponseWriter, r *http.Request) error {
	var in apitype.ErasureRequest
	if err := route.ReadJSON(w, r, &in); err != nil {
		return err
	}
	request := record.ErasureRequest{Field: in.Field, Value: in.Value, Waiting: in.Waiting, By: auth.CallerOf(r).Name}
	if in.DryRun {
		counted, err := s.dryRun(r, request)
		if err != nil {
			return err
		}
		return route.WriteJSON(w, http.StatusOK, counted.toJSON())
	}
	started, err := s.start(r, request, "")
	if err != nil {
		return err
	}
	w.Header().Set("Location", route.APIRoot+"/erasures/"+formatID(started.ID))
	return route.WriteJSON(w, http.StatusAccepted, started.toJSON())
}

func (s erasureServer) getErasure(r *http.Request) (apitype.Erasure, error) {
	found, err := s.node.Erasures.Get(r.Context(), chi.URLParam(r, "id"))
	return viewErasure(found).toJSON(), err
}

type erasuresJSON struct {
	Erasures   []apitype.Erasure `json:"erasures"`
	NextCursor string            `json:"next_cursor"`
}

func (s erasureServer) getErasures(r *http.Request) (erasuresJSON, error) {
	found, next, err := s.node.Erasures.List(r.Context(), r.URL.Query().Get("cursor"))
	return erasuresJSON{route.Map(route.Map(found, viewErasure), erasureView.toJSON), next}, err
}

type erasuresPage struct {
	Fields             []string
	Erasures           []erasureView
	Cursor, NextCursor string
}

func (s erasureServer) showErasures(w http.ResponseWriter, r *http.Request) error {
	fields, err := s.node.Erasures.Fields(r.Context())
	if err != nil {
		return err
	}
	cursor := r.URL.Query().Get("cursor")
	found, next, err := s.node.Erasures.List(r.Context(), cursor)
	if err != nil {
		return err
	}
	page := erasuresPage{Fields: fields, Erasures: route.Map(found, viewErasure), Cursor: cursor, NextCursor: next}
	return s.render(w, r, http.StatusOK, "erasures", page)
}

func (s erasureServer) showErasure(w http.ResponseWriter, r *http.Request) error {
	found, err := s.node.Erasures.Get(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "erasure", viewErasure(found))
}

func erasureFromForm(r *http.Request, form url.Values) record.ErasureRequest {
	return record.ErasureRequest{Field: form.Get("field"), Value: form.Get("value"), Waiting: form.Has("waiting"), By: auth.CallerOf(r).Name}
}

// submitDryRun responds with the confirmation page itself, because a redirect would put the value in a URL.
func (s erasureServer) submitDryRun(w http.ResponseWriter, r *http.Request) error {
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	counted, err := s.dryRun(r, erasureFromForm(r, form))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "erasure-confirm", counted)
}

func (s erasureServer) submitErasure(r *http.Request, form url.Values) (next string, err error) {
	started, err := s.start(r, erasureFromForm(r, form), form.Get("token"))
	return "/erasures/" + formatID(started.ID), err
}
