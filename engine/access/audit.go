package access

import (
	"context"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

// The outcomes of an entry in the audit log.
const (
	// AuditBegun is under way, or its node stopped before it ended.
	AuditBegun = "begun"
	AuditDone  = "done"
	// AuditUnchanged was accepted, and had nothing to change.
	AuditUnchanged = "unchanged"
	AuditRefused   = "refused"
	AuditFailed    = "failed"
)

// AuditOutcomes lists the outcomes that an entry can have.
func AuditOutcomes() []string {
	return []string{AuditDone, AuditUnchanged, AuditRefused, AuditFailed, AuditBegun}
}

// Record adds an entry to the audit log. An urgent one is on disk when it returns.
func (a Accounts) Record(ctx context.Context, e account.AuditEntry, urgent bool) (record.LogPosition, error) {
	position, err := accessdb.AddAudit(ctx, a.db, e, nil, urgent)
	return position, errs.Database(err)
}

// Begin adds an entry for an action that is about to start. message is the one that the action names, or 0.
func (a Accounts) Begin(ctx context.Context, e account.AuditEntry, message int64) (record.LogPosition, error) {
	e.Outcome = AuditBegun
	messages := account.MessageUses{}
	if message != 0 {
		messages[account.Requested] = []int64{message}
	}
	position, err := accessdb.AddAudit(ctx, a.db, e, messages, false)
	return position, errs.Database(err)
}

// Extend adds messages to an entry. If any was seen or exported, the entry is on disk when it returns.
func (a Accounts) Extend(ctx context.Context, p record.LogPosition, messages account.MessageUses) error {
	return errs.Database(accessdb.ExtendAudit(ctx, a.db, p, messages, messages.Discloses()))
}

// Conclude records the outcome of an entry that was begun. It does so even if ctx has ended.
func (a Accounts) Conclude(ctx context.Context, p record.LogPosition, detail, outcome string) error {
	return errs.Database(accessdb.FinishAudit(context.WithoutCancel(ctx), a.db, p, detail, outcome))
}
