package access

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	accessdb "github.com/sluice-engine/sluice/repository/access"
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
func (a Accounts) Record(ctx context.Context, e account.AuditEntry, urgent bool) (record.LogPosition, error) {
	position, err := accessdb.AddAudit(ctx, a.db, e, urgent)
	return position, errs.Database(err)
}

// Conclude records the outcome of an entry that was begun. It does so even if ctx has ended.
func (a Accounts) Conclude(ctx context.Context, p record.LogPosition, detail, outcome string) error {
	return errs.Database(accessdb.FinishAudit(context.WithoutCancel(ctx), a.db, p, detail, outcome))
}

// An AuditListing asks for a page of the audit log.
type AuditListing struct {
	account.AuditFilter
	// Before is zero for now.
	Before time.Time
	Cursor string
	Limit  int
}

// Audit returns a page of the log, the newest first, and the cursor of the
// next. A page may be short, or empty, and still have one after it.
func (a Accounts) Audit(ctx context.Context, l AuditListing) (entries []account.AuditEntry, token string, err error) {
	before, err := cursor.ParsePosition(l.Cursor, l.Before, "the audit log")
	if err != nil {
		return nil, "", err
	}
	if l.Limit > maxAuditPage {
		return nil, "", errs.New(errs.ErrInvalid, "a page of the audit log has at most %d entries", maxAuditPage)
	}
	if l.Outcome != "" && !slices.Contains(AuditOutcomes(), l.Outcome) {
		return nil, "", errs.New(errs.ErrInvalid, "the outcome is done, refused, failed or begun, not %.64q", l.Outcome)
	}
	l.Actor = UserName(l.Actor)
	entries, next, err := accessdb.AuditEntries(ctx, a.db, l.AuditFilter, before, cmp.Or(l.Limit, auditPage))
	return entries, cursor.FormatPosition(next), errs.Database(err)
}

// AuditActions returns the actions that occur in the log, sorted.
func (a Accounts) AuditActions(ctx context.Context) ([]string, error) {
	actions, err := accessdb.AuditActions(ctx, a.db)
	return actions, errs.Database(err)
}
