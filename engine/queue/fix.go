package queue

import (
	"context"
	"errors"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// storeFix is [Queue.Emit] for an edited copy that replaces its original. The verdict's error is
// [repository.ErrStale] if the original cannot be replaced now.
//
// Like a requeue, a fix ignores the quotas, because the messages that its original blocks may have filled them.
// It also waits for a lane in synchronous mode.
func (q *Queue) storeFix(ctx context.Context, from Caller, m *devices.Message) devices.Verdict {
	key := record.IndexText(m.Key)
	items, err := q.intake.prepare(ctx, from, m)
	if err != nil {
		return devices.Verdict{Err: err}
	}
	if len(items) == 1 {
		q.keepHold(items[0], key)
	}
	err = q.insertFix(ctx, *from.Fix, items)
	for errors.Is(err, repository.ErrRaced) {
		err = q.insertFix(ctx, *from.Fix, items) // another commit has just claimed the dedup key
	}
	if err != nil || len(items) == 0 {
		return devices.Verdict{Err: err}
	}
	from.report(items)
	return items[0].verdict
}

// keepHold gives a fix the key that it came with, if it has failed before its own key was known.
// Otherwise the messages that its original held would run, although the fix has not passed.
func (q *Queue) keepHold(it *item, key string) {
	row := &it.row
	if row.State == record.Errored && row.OrderRule == record.Unlabelled {
		row.Key = key
		row.HoldsKey = q.errorHolds(it, key)
	}
}

// insertFix makes one commit. The items are not offered to the window, which reads the fix at its position.
func (q *Queue) insertFix(ctx context.Context, fix messages.Fix, items group) error {
	batch, err := q.writer.newInsertBatch(ctx, items)
	if err != nil {
		return err
	}
	revision, err := messages.StoreFix(ctx, q.DB, &fix, &batch.insert)
	q.NoteRevision(revision)
	q.NotifyNewMessages()
	if err != nil {
		return err
	}
	q.meter.stored(&batch.insert)
	if fix.QueuedAt != nil {
		q.meter.erroredByOperator(*fix.QueuedAt)
	}
	for i, it := range items {
		it.verdict = devices.Verdict{ID: strconv.FormatInt(batch.insert.Stored.IDs[i], 10)}
		it.arrival = q.arrivalOf(batch.insert.Messages[i])
	}
	return nil
}
