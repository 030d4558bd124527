package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// The outcomes of an entry in the audit log.
const (
	// AuditBegun is under way, or its node stopped before it ended.
	AuditBegun   = "begun"
	AuditDone    = "done"
	AuditRefused = "refused"
	AuditFailed  = "failed"
)

// AuditOutcomes lists the outcomes that an entry can have.
func AuditOutcomes() []string { return []string{AuditDone, AuditRefused, AuditFailed, AuditBegun} }

const auditPage, maxAuditPage = 50, 1000

// Record adds an entry to the audit log. An urgent one is on disk when it returns.
func (a Accounts) Record(ctx context.Context, e repository.AuditEntry, urgent bool) (repository.Place, error) {
	place, err := a.db.AddAudit(ctx, e, urgent)
	return place, unavailable(err)
}

// Conclude says how what an entry began has ended, even if whoever asked has gone.
func (a Accounts) Conclude(ctx context.Context, p repository.Place, detail, outcome string) error {
	return unavailable(a.db.ConcludeAudit(context.WithoutCancel(ctx), p, detail, outcome))
}

// An AuditListing asks for a page of the audit log.
type AuditListing struct {
	repository.AuditFilter
	// Before is zero for now.
	Before time.Time
	Cursor string
	Limit  int
}

// Audit returns a page of the log, the newest first, and the cursor of the
// next. A page may be short, or empty, and still have one after it.
func (a Accounts) Audit(ctx context.Context, l AuditListing) (entries []repository.AuditEntry, cursor string, err error) {
	before, err := parsePlace(l.Cursor, l.Before, "the audit log")
	if err != nil {
		return nil, "", err
	}
	if l.Limit > maxAuditPage {
		return nil, "", refuse(ErrInvalid, "a page of the audit log has at most %d entries", maxAuditPage)
	}
	if l.Outcome != "" && !slices.Contains(AuditOutcomes(), l.Outcome) {
		return nil, "", refuse(ErrInvalid, "the outcome is done, refused, failed or begun, not %.64q", l.Outcome)
	}
	l.Actor = UserName(l.Actor)
	entries, next, err := a.db.Audit(ctx, l.AuditFilter, before, cmp.Or(l.Limit, auditPage))
	return entries, formatPlace(next), unavailable(err)
}

// AuditActions returns the actions that the log holds, in order.
func (a Accounts) AuditActions(ctx context.Context) ([]string, error) {
	actions, err := a.db.AuditActions(ctx)
	return actions, unavailable(err)
}
