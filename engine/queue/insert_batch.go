package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// An insertBatch is the items that one commit puts in one queue.
type insertBatch struct {
	queue  *Queue
	items  []*item
	insert messages.Insert
	// dispatcher is the one that was running before the commit began, or nil. If it
	// still runs afterwards, no other node can have processed what the commit stored.
	dispatcher *dispatcher
}

// newInsertBatch prepares items for a commit, and filters those whose dedup key is taken.
// It does not change the items, because the commit may be tried again.
func (w *writer) newInsertBatch(ctx context.Context, items []*item) (*insertBatch, error) {
	rows := make([]*record.Message, len(items))
	var dedupKeys []string
	for i, it := range items {
		rows[i] = &it.row
		if it.row.DedupKey != "" {
			dedupKeys = append(dedupKeys, it.row.DedupKey)
		}
	}
	batch := &insertBatch{
		queue:      w.queue,
		items:      items,
		insert:     messages.Insert{Queue: w.ID, Messages: rows},
		dispatcher: w.queue.dispatcher.Load(),
	}
	if dedupKeys == nil {
		return batch, nil
	}

	claimedBy, err := w.claimed(ctx, dedupKeys, time.Now())
	if err != nil {
		return nil, err
	}
	for i, it := range items {
		row := it.row
		if row.DedupKey == "" {
			continue
		}
		originalID, taken := claimedBy[row.DedupKey]
		if !taken && (row.State == record.Queued || row.State == record.Processed) {
			claimedBy[row.DedupKey] = 0 // this item claims the key, and has no id yet
			continue
		}
		if row.State == record.Queued && row.Sender != record.EditedCopy {
			row.Progress = w.queue.duplicateProgress(it, originalID)
		}
		row.DedupKey = ""
		rows[i] = &row
	}
	return batch, nil
}

// applyQuotas has the commit check the queue's quota and the server's.
// allowIfEmpty lets the batch exceed a quota while no other message waits. It is for a batch of one group.
func (b *insertBatch) applyQuotas(allowIfEmpty bool) {
	b.insert.Quota = b.queue.Quota()
	b.insert.ServerQuota = b.queue.ServerQuotaWaiters.quota()
	b.insert.AllowIfEmpty = allowIfEmpty
}

// finish follows the commit. It gives the items their verdicts, and offers the new ones to the dispatcher.
func (b *insertBatch) finish(err error) {
	q := b.queue
	if err != nil {
		q.NotifyNewMessages() // the commit may have succeeded all the same
		return
	}
	q.meter.stored(&b.insert)
	result := &b.insert.Stored
	offers := b.dispatcher != nil && b.dispatcher == q.dispatcher.Load()
	// Entries are built only if the window may take them, which it cannot during a backlog.
	offers = offers && b.dispatcher.hasRoomFor(len(b.items))
	var fresh []*entry
	lastID := result.PreviousID
	for i, it := range b.items {
		row := b.insert.Messages[i]
		// If a repeated commit finds the message stored, that is most likely its own first commit.
		duplicate := !result.IsNew[i] && !row.MaybeStored
		it.verdict = devices.Verdict{ID: strconv.FormatInt(result.IDs[i], 10), Duplicate: duplicate}
		if !result.IsNew[i] {
			continue
		}
		it.arrival = q.arrivalOf(row)
		lastID = result.IDs[i]
		if row.State != record.Queued {
			continue
		}
		it.message.ID = it.verdict.ID
		if offers {
			fresh = append(fresh, cachedEntry(lastID, row, it.message))
		}
	}
	if !offers {
		q.NotifyNewMessages()
		return
	}
	b.dispatcher.offer(result, lastID, fresh)
}

// cachedEntry returns the window's entry for a message that has just been stored, with its body still in memory.
// The entry gets an item of its own, because the caller of Emit still reads the first one.
func cachedEntry(id int64, row *record.Message, m *devices.Message) *entry {
	it := newItem(*row, m)
	it.row.ID = id
	it.row.Fresh = row.Untouched()
	it.cached = true
	e := &entry{Ref: it.row.Ref(), item: it, untouched: it.row.Fresh}
	it.dropReceived()
	return e
}

// claimed returns those of the dedup keys that are in use, each with the id of the message that has it.
func (w *writer) claimed(ctx context.Context, keys []string, now time.Time) (map[string]int64, error) {
	if !w.dedupKeysMigrated.Load() {
		if err := w.unmaskClaims(ctx); err != nil {
			return nil, err
		}
		w.dedupKeysMigrated.Store(true)
	}
	return messages.ClaimedDedupKeys(ctx, w.DB, w.ID, keys, now)
}
