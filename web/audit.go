package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// mergedDetail is the detail of an entry that also covers later requests. The period is that of [auth.RecentSet].
const mergedDetail = "and any more like it in the next 10 minutes"

func auditEntry(r *http.Request, action, detail, outcome string) account.AuditEntry {
	who := auth.CallerOf(r)
	return account.AuditEntry{
		Actor:   who.Name,
		Token:   who.TokenName,
		Address: auth.ClientAddress(r).String(),
		Action:  action,
		Path:    r.URL.Path,
		Detail:  detail,
		Outcome: outcome,
	}
}

// outcomeOf returns the audit outcome of an error. The error's text is not recorded, because it may quote a body.
func outcomeOf(err error) string {
	if err == nil {
		return access.AuditDone
	}
	if p, _ := problem.From(err); p.Status < http.StatusInternalServerError {
		return access.AuditRefused
	}
	return access.AuditFailed
}

// withAudit records each use of a route, unless action is empty. The entry is stored before the handler runs, so
// nothing is shown or changed without one. Repeated views of a page share one entry.
func (s *Server) withAudit(action string, serve route.Handler) route.Handler {
	if action == "" {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		isRead := r.Method == http.MethodGet
		key := auditKey(r, action, r.URL.RawQuery)
		if isRead && s.recentAudits.Has(key) {
			return serve(w, r)
		}
		entryID, err := s.accounts.Record(r.Context(), auditEntry(r, action, "", access.AuditBegun), isRead)
		if err != nil {
			return err
		}
		// A handler that aborts its response panics, so the outcome is stored in a deferred call.
		var text string
		outcome := access.AuditFailed
		defer func() {
			if err := s.accounts.Conclude(r.Context(), entryID, text, outcome); err != nil {
				s.log.Warn("an entry of the audit log lacks its outcome", "action", action, "by", auth.CallerOf(r).Name, "outcome", outcome,
					"error", err)
			}
		}()
		err = serve(w, r.WithContext(route.WithAuditDetail(r.Context(), &text)))
		outcome = outcomeOf(err)
		if err == nil && isRead && strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
			s.recentAudits.Add(key)
		}
		return err
	}
}

// withMergedAudit gives a caller's repeated requests one entry for each outcome in 10 minutes.
// The first request's entry is stored before it is served. The entry for another outcome is stored afterwards.
// Requests that the route does not merge go to unmerged.
func (s *Server) withMergedAudit(rt route.Route, unmerged route.Handler) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !rt.MergeAudit(r) {
			return unmerged(w, r)
		}
		first := auditKey(r, rt.Action, access.AuditBegun)
		if !s.recentAudits.Has(first) {
			serveFirst := s.withAudit(rt.Action, func(w http.ResponseWriter, r *http.Request) error {
				s.recentAudits.Add(first)
				err := rt.Serve(w, r)
				s.recentAudits.Add(auditKey(r, rt.Action, outcomeOf(err)))
				route.SetAuditDetail(r, mergedDetail)
				return err
			})
			return serveFirst(w, r)
		}
		err := rt.Serve(w, r)
		outcome := outcomeOf(err)
		key := auditKey(r, rt.Action, outcome)
		if s.recentAudits.Has(key) {
			return err
		}
		s.recentAudits.Add(key)
		entry := auditEntry(r, rt.Action, mergedDetail, outcome)
		if _, err := s.accounts.Record(context.WithoutCancel(r.Context()), entry, false); err != nil {
			s.log.Warn("the audit log lacks an outcome", "action", rt.Action, "by", auth.CallerOf(r).Name, "outcome", outcome, "error", err)
		}
		return err
	}
}

// audit records a view that a handler gives only sometimes. The handler calls it first, and shows nothing if it
// fails. Repeated views of a page share one entry.
func (s *Server) audit(r *http.Request, action, detail string) error {
	key := auditKey(r, action, detail)
	if s.recentAudits.Has(key) {
		return nil
	}
	_, err := s.accounts.Record(r.Context(), auditEntry(r, action, detail, access.AuditDone), true)
	if err == nil && r.Method == http.MethodGet && !isAPI(r) {
		s.recentAudits.Add(key)
	}
	return err
}

// auditKey identifies one caller's use of one thing, so that a repeat can be recognised.
func auditKey(r *http.Request, action, detail string) auth.Fingerprint {
	return auth.Digest(fmt.Sprintf("%q", []string{
		auth.CallerOf(r).Name,
		auth.CallerOf(r).TokenName,
		auth.ClientAddress(r).String(),
		r.Method,
		r.URL.Path,
		action,
		detail,
	}))
}
