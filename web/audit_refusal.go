package web

import (
	"net/http"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
)

// In each refusalPeriod, a node gives a user's first maxRefusals different refusals their own entries.
const (
	maxRefusals   = 100
	refusalPeriod = 10 * time.Minute
)

// A refusalLimit has each user's different refusals in the current period.
type refusalLimit struct {
	mu     sync.Mutex
	began  time.Time
	byUser map[string]map[auth.Fingerprint]bool
}

// allows reports whether a refusal may have its own entry.
func (l *refusalLimit) allows(e account.AuditEntry) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.began) >= refusalPeriod {
		l.began = time.Now()
		l.byUser = map[string]map[auth.Fingerprint]bool{}
	}
	if l.byUser[e.Actor] == nil {
		l.byUser[e.Actor] = map[auth.Fingerprint]bool{}
	}
	refusals := l.byUser[e.Actor]
	key := auditKey(e)
	if len(refusals) < maxRefusals {
		refusals[key] = true
	}
	return refusals[key]
}

// auditRefusal records that the caller's role does not allow a request, and returns the refusal.
func (s *Server) auditRefusal(r *http.Request, refusal error) error {
	rt := s.audits.routes[routeName(r)]
	action := rt.Action
	if action == "" {
		action, _ = describeView(r, rt, audit.Summary{})
	}
	p, _ := problem.From(refusal) // a refusal names roles and ids, and quotes no message
	e := auditEntry(r, action, p.Detail, access.AuditRefused)
	messages := account.MessageUses{}
	if !s.audits.refusals.allows(e) {
		e = account.AuditEntry{
			Actor: e.Actor, Action: "make more requests", Outcome: access.AuditRefused,
			Detail: "too many were refused to list each one",
		}
	} else if id := namedMessage(r, rt); id != 0 {
		messages[account.Requested] = []int64{id}
	}
	if err := s.node.SharedAudit.Record(r.Context(), auditKey(e), e, messages); err != nil {
		s.log.Warn("the audit log lacks a refusal", "action", action, "by", e.Actor, "error", err)
	}
	return refusal
}
