package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// foldTime is how long one entry stands for the repeats of a page that keeps itself live, or of a program's sends.
	foldTime = 10 * time.Minute

	foldedDetail = "and any more like it in the next 10 minutes"
)

type detailKey struct{}

// detail says, for the audit log, what a request is about beyond its path. It never holds a body or a secret.
func detail(r *http.Request, format string, args ...any) {
	if text, ok := r.Context().Value(detailKey{}).(*string); ok {
		*text = fmt.Sprintf(format, args...)
	}
}

func auditEntry(r *http.Request, action, detail, outcome string) repository.AuditEntry {
	who := caller(r)
	return repository.AuditEntry{
		Actor: who.Name, Token: who.token, Address: clientAddress(r).String(), Action: action, Path: r.URL.Path, Detail: detail, Outcome: outcome,
	}
}

// outcomeOf leaves out the error's text, which may quote a body.
func outcomeOf(err error) string {
	if err == nil {
		return engine.AuditDone
	}
	if p, _ := asProblem(err); p.Status < http.StatusInternalServerError {
		return engine.AuditRefused
	}
	return engine.AuditFailed
}

// recorded notes who has used a route, unless action is empty. The entry comes
// first, so that nothing is shown or changed without one.
func (s *Server) recorded(action string, serve handler) handler {
	if action == "" {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		reads, view := r.Method == http.MethodGet, viewOf(r, action, r.URL.RawQuery)
		if reads && s.views.has(view) {
			return serve(w, r)
		}
		place, err := s.accounts.Record(r.Context(), auditEntry(r, action, "", engine.AuditBegun), reads)
		if err != nil {
			return err
		}
		// A handler that breaks off its answer leaves by a panic.
		text, outcome := "", engine.AuditFailed
		defer func() {
			if err := s.accounts.Conclude(r.Context(), place, text, outcome); err != nil {
				s.log.Warn("an entry of the audit log lacks its outcome", "action", action, "by", caller(r).Name, "outcome", outcome, "error", err)
			}
		}()
		err = serve(w, r.WithContext(context.WithValue(r.Context(), detailKey{}, &text)))
		if outcome = outcomeOf(err); err == nil && reads && strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
			s.views.add(view)
		}
		return err
	}
}

// folded gives a caller's repeats one entry for each outcome in [foldTime].
// The first is stored beforehand by recorded, and any other once it has ended.
func (s *Server) folded(rt route, recorded handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !rt.folds(r) {
			return recorded(w, r)
		}
		first := viewOf(r, rt.action, engine.AuditBegun)
		if !s.views.has(first) {
			return s.recorded(rt.action, func(w http.ResponseWriter, r *http.Request) error {
				s.views.add(first)
				err := rt.serve(w, r)
				s.views.add(viewOf(r, rt.action, outcomeOf(err)))
				detail(r, foldedDetail)
				return err
			})(w, r)
		}
		err := rt.serve(w, r)
		outcome := outcomeOf(err)
		if view := viewOf(r, rt.action, outcome); !s.views.has(view) {
			s.views.add(view)
			if _, err := s.accounts.Record(context.WithoutCancel(r.Context()), auditEntry(r, rt.action, foldedDetail, outcome), false); err != nil {
				s.log.Warn("the audit log lacks an outcome", "action", rt.action, "by", caller(r).Name, "outcome", outcome, "error", err)
			}
		}
		return err
	}
}

// audit records a view that a handler gives only sometimes. The handler calls
// it first, and shows nothing if it fails. A page's repeats are folded into one entry.
func (s *Server) audit(r *http.Request, action, detail string) error {
	view := viewOf(r, action, detail)
	if s.views.has(view) {
		return nil
	}
	_, err := s.accounts.Record(r.Context(), auditEntry(r, action, detail, engine.AuditDone), true)
	if err == nil && r.Method == http.MethodGet && !isAPI(r) {
		s.views.add(view)
	}
	return err
}

// viewOf stands for one person's look at one thing.
func viewOf(r *http.Request, action, detail string) fingerprint {
	return digest(fmt.Sprintf("%q", []string{caller(r).Name, caller(r).token, clientAddress(r).String(), r.Method, r.URL.Path, action, detail}))
}
