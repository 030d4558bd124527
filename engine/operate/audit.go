package operate

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record/account"
)

// unchanged ends an operation whose statement changed nothing. Unless the statement failed, it notes why for the audit log.
func unchanged(ctx context.Context, err error, why string) error {
	if err == nil {
		audit.From(ctx).Unchanged("%s", why)
	}
	return errs.Database(err)
}

// noteSent notes what a send did for the audit log. original is the message of which it sent a copy, or 0.
func noteSent(ctx context.Context, original int64, v devices.Verdict) {
	notes := audit.From(ctx)
	switch {
	case v.Err == nil && v.Duplicate:
		notes.Unchanged("the message was a duplicate")
	case v.Err == nil:
		notes.Add(account.Created, cursor.ParseID(v.ID))
		notes.Add(account.Copied, original)
	case errors.Is(v.Err, devices.ErrFailed), errors.As(v.Err, new(queue.DeliveryError)):
		// A synchronous queue has run the copy, and the error may quote it.
		notes.Add(account.Copied, original)
	}
}

// noteReceived notes the messages that a batch has stored for the audit log.
func noteReceived(ctx context.Context, verdicts []devices.Verdict) {
	notes := audit.From(ctx)
	for _, v := range verdicts {
		if v.Err == nil && !v.Duplicate {
			notes.Add(account.Created, cursor.ParseID(v.ID))
		}
	}
	notes.Checkpoint()
}
