package web

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// An alreadyShown error has been rendered by its handler. It is returned only for the audit log.
type alreadyShown struct{ error }

func (a alreadyShown) Unwrap() error { return a.error }

// toProblem converts an error for the caller. It logs an error whose text the caller may not see.
func (s *Server) toProblem(r *http.Request, err error) apitype.Problem {
	p, public := problem.From(err)
	if !public {
		s.log.Error("a request failed", "route", routeName(r), "error", err)
	}
	return p
}

// fail responds with err: as JSON in the API, and otherwise in its form or on a page of its own.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.As(err, new(alreadyShown)) {
		return
	}
	route.SetBodyDeadline(w, r)
	p := s.toProblem(r, err)
	if errors.Is(err, errs.ErrFull) {
		w.Header().Set("Retry-After", route.RetryAfterSeconds)
	}
	if isAPI(r) {
		err = route.WriteJSONAs(w, p.Status, "application/problem+json", p)
	} else {
		err = s.showProblem(w, r, p)
	}
	if err != nil {
		http.Error(w, p.Detail, p.Status)
	}
}

func (s *Server) showProblem(w http.ResponseWriter, r *http.Request, p apitype.Problem) error {
	shown := s.showInForm(w, r, p)
	if shown {
		return nil
	}
	return s.render(w, r, p.Status, "problem", p)
}
