package devicestore

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

const (
	// openReceiptLife is longer than a message can stay at its origin. SQS keeps one for at most 14 days.
	openReceiptLife = 15 * 24 * time.Hour
	// doneReceiptLife is longer than a message can stay invisible at its origin, if its acknowledgement had no effect.
	doneReceiptLife = 24 * time.Hour
)

// receipts implements [devices.Receipts] for one device.
type receipts struct {
	*Store
	queue  record.QueueID
	device string
}

func (r receipts) Keep(ctx context.Context, origin string, kept []devices.Receipt) error {
	k := devicestate.ReceiptBatch{Queue: r.queue, Source: r.device, Origin: record.IndexText(origin), Handles: map[string]string{}}
	for _, receipt := range kept {
		k.Handles[record.IndexText(receipt.SourceID)] = receipt.Handle
	}
	return r.database.Retry(ctx, func() error {
		k.KeepUntil = r.staleAt(openReceiptLife)
		k.RememberUntil = time.Now().Add(r.remember)
		done, err := devicestate.StoreReceipts(ctx, r.db, k)
		for i := range kept {
			kept[i].Done = slices.Contains(done, record.IndexText(kept[i].SourceID))
		}
		return err
	})
}

func (r receipts) Dropped(ctx context.Context, sourceIDs []string) ([]string, error) {
	var dropped []string
	err := r.database.Retry(ctx, func() (err error) {
		dropped, err = devicestate.DroppedSourceIDs(ctx, r.db, r.queue, r.device, labels(sourceIDs))
		return err
	})
	return slices.DeleteFunc(slices.Clone(sourceIDs), func(id string) bool { return !slices.Contains(dropped, record.IndexText(id)) }), err
}

func (r receipts) Find(ctx context.Context, origin string, sourceIDs []string) ([]devices.Receipt, error) {
	found := make([]devices.Receipt, len(sourceIDs))
	err := r.database.Retry(ctx, func() error {
		kept, err := devicestate.Receipts(ctx, r.db, record.IndexText(origin), labels(sourceIDs))
		for i, id := range sourceIDs {
			receipt := kept[record.IndexText(id)]
			found[i] = devices.Receipt{SourceID: id, Handle: receipt.Handle, Done: receipt.Done}
		}
		return err
	})
	return found, err
}

func (r receipts) Finish(ctx context.Context, origin string, sourceIDs []string) error {
	return r.database.Retry(ctx, func() error {
		return devicestate.FinishReceipts(ctx, r.db, record.IndexText(origin), labels(sourceIDs), r.staleAt(doneReceiptLife))
	})
}

// Waiting implements [devices.ReceiptTracker].
func (r receipts) Waiting(ctx context.Context, origin string, sourceIDs []string) ([]string, error) {
	var waiting map[string]bool
	err := r.database.Retry(ctx, func() (err error) {
		rememberUntil := time.Now().Add(r.remember)
		waiting, err = devicestate.WaitingReceipts(ctx, r.db, r.queue, r.device, record.IndexText(origin), labels(sourceIDs), rememberUntil)
		return err
	})
	return slices.DeleteFunc(slices.Clone(sourceIDs), func(id string) bool { return !waiting[record.IndexText(id)] }), err
}

// Open implements [devices.ReceiptTracker].
func (r receipts) Open(ctx context.Context, origin string, limit int) ([]devices.OpenReceipt, error) {
	var stored []devicestate.OpenReceipt
	err := r.database.Retry(ctx, func() (err error) {
		stored, err = devicestate.OpenReceipts(ctx, r.db, record.IndexText(origin), limit)
		return err
	})
	life := time.Until(r.staleAt(openReceiptLife))
	open := make([]devices.OpenReceipt, len(stored))
	for i, s := range stored {
		open[i] = devices.OpenReceipt{Receipt: devices.Receipt{SourceID: s.SourceID, Handle: s.Handle}, KeptAt: s.KeepUntil.Add(-life)}
	}
	return open, err
}

// staleAt keeps a receipt for at least as long as its source id. Otherwise a
// redelivery would be dropped as a duplicate, and never be acknowledged.
func (r receipts) staleAt(life time.Duration) time.Time {
	return time.Now().Add(max(life, r.remember))
}

func labels(ids []string) []string {
	labels := make([]string, len(ids))
	for i, id := range ids {
		labels[i] = record.IndexText(id)
	}
	return labels
}
