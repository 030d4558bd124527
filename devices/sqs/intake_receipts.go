package sqs

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
)

// saveReceipts stores the receipt handles before the emit, so that sqs-delete
// can find them. A redelivered message that has already passed sqs-delete is
// marked for deletion.
func (in *intake) saveReceipts(ctx context.Context, b *receivedBatch) error {
	if in.deletes {
		return nil
	}
	indexes := b.indexesWith(undecided)
	receipts := make([]devices.Receipt, len(indexes))
	for n, i := range indexes {
		receipts[n] = devices.Receipt{SourceID: b.id(i), Handle: b.receiptHandle(i)}
	}
	if err := in.env.Receipts.Keep(ctx, origin(b.client), receipts); err != nil {
		return err
	}
	for n, i := range indexes {
		if receipts[n].Done {
			b.statuses[i] = toDelete
		}
	}
	return nil
}

// origin returns the name under which a queue's source ids and receipts are
// stored. It uses only the queue's name, because two devices may give the same
// queue by different URLs. Two queues with the same name do not clash: their
// message ids differ. A message keeps its id only when it moves to a
// dead-letter queue, which is in the same account and region.
func origin(c *client) string { return "sqs:" + c.name }

// passedOrigin is the origin under which sqs-delete records the messages that
// passed it before they were stored.
func passedOrigin(c *client) string { return "sqs-passed:" + c.name }

// markToDeleteIfPassed marks for deletion the accepted messages that have passed
// sqs-delete in a synchronous queue.
func (in *intake) markToDeleteIfPassed(ctx context.Context, b *receivedBatch, ids []string) {
	if !in.env.Synchronous || len(ids) == 0 {
		return
	}
	notes, err := in.env.Receipts.Find(ctx, passedOrigin(b.client), ids)
	if err != nil {
		return // the next redelivery asks again
	}
	var passed []string
	for _, note := range notes {
		if note.Done {
			passed = append(passed, note.SourceID)
		}
	}
	if len(passed) > 0 {
		_ = in.env.Receipts.Finish(ctx, origin(b.client), passed) // if this fails, a redelivery finds the note again
		b.markToDelete(passed)
	}
}

// markToDeleteIfDropped marks for deletion the accepted messages that will never reach
// sqs-delete. It must run after the emit: if a part of a split failed in a
// synchronous queue, that part is not stored, and only the verdict shows it.
func (in *intake) markToDeleteIfDropped(ctx context.Context, b *receivedBatch, ids []string) {
	if len(ids) == 0 {
		return
	}
	dropped, _ := in.env.Receipts.Dropped(ctx, ids) // after an error, the next redelivery asks again
	b.markToDelete(dropped)
}
