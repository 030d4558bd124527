package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

// retryWhenFull is how many seconds a sender is asked to wait for room in a quota.
const retryWhenFull = "5"

// A problem is an error as the caller sees it, in the form of RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Findings are the mistakes in channel files that have kept a reload from being made.
	Findings []string `json:"findings,omitempty"`
	// Risks are what a refused reload needs confirming for.
	Risks []string `json:"risks,omitempty"`
	// TakenBy and MaybeTakenBy are the destinations that have, or may have, a message that a synchronous queue has given back.
	TakenBy      []string `json:"taken_by,omitempty"`
	MaybeTakenBy []string `json:"maybe_taken_by,omitempty"`
}

func (p problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) problem {
	return problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) problem {
	return refuse(http.StatusBadRequest, format, args...)
}

func internalProblem() problem {
	return refuse(http.StatusInternalServerError, "the server failed at this request; its log has the cause")
}

// asProblem returns false for an error whose text was not written for the caller.
func asProblem(err error) (problem, bool) {
	if p, ok := errors.AsType[problem](err); ok {
		return p, true
	}
	for kind, status := range map[error]int{
		engine.ErrInvalid:     http.StatusBadRequest,
		engine.ErrForbidden:   http.StatusForbidden,
		engine.ErrNotFound:    http.StatusNotFound,
		engine.ErrConflict:    http.StatusConflict,
		engine.ErrErased:      http.StatusGone,
		engine.ErrTooLarge:    http.StatusRequestEntityTooLarge,
		engine.ErrFailed:      http.StatusUnprocessableEntity,
		engine.ErrFull:        http.StatusServiceUnavailable,
		engine.ErrUnavailable: http.StatusServiceUnavailable,
	} {
		if errors.Is(err, kind) {
			p := refuse(status, "%v", err)
			if send, ok := errors.AsType[engine.SendError](err); ok {
				p.TakenBy, p.MaybeTakenBy = send.Took, send.MayHaveTaken
			}
			return p, true
		}
	}
	return internalProblem(), false
}

// An answered error has been shown by its handler, and is returned for the audit log.
type answered struct{ error }

func (a answered) Unwrap() error { return a.error }

// forCaller words an error, and logs one whose text is not for the caller.
func (s *Server) forCaller(r *http.Request, err error) problem {
	p, worded := asProblem(err)
	if !worded {
		s.log.Error("a request failed", "route", routeName(r), "error", err)
	}
	return p
}

// fail answers with err: as JSON in the API, and elsewhere as a page.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.As(err, new(answered)) {
		return
	}
	hurryBody(w, r)
	p := s.forCaller(r, err)
	if errors.Is(err, engine.ErrFull) {
		w.Header().Set("Retry-After", retryWhenFull)
	}
	if isAPI(r) {
		err = writeAs(w, p.Status, "application/problem+json", p)
	} else {
		err = s.render(w, r, p.Status, "problem", p)
	}
	if err != nil {
		http.Error(w, p.Detail, p.Status)
	}
}
