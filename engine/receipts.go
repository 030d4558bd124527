package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// openReceiptLife outlasts a message at its origin: SQS keeps one for at most 14 days.
	openReceiptLife = 15 * 24 * time.Hour
	// doneReceiptLife outlasts the longest hiding of a message whose acknowledgement had no effect.
	doneReceiptLife = 24 * time.Hour
)

// receipts implements [devices.Receipts] for one device.
type receipts struct {
	engine *Engine
	device *device
}

func (r receipts) Keep(ctx context.Context, origin string, kept []devices.Receipt) error {
	k := repository.Keeping{Queue: r.queue(), Source: r.device.id, Origin: repository.Label(origin), Handles: map[string]string{}}
	for _, receipt := range kept {
		k.Handles[repository.Label(receipt.SourceID)] = receipt.Handle
	}
	return r.engine.persist(ctx, func() error {
		k.KeepUntil, k.RememberUntil = r.staleAt(openReceiptLife), time.Now().Add(r.engine.options.Remember)
		done, err := r.engine.db.KeepReceipts(ctx, k)
		for i := range kept {
			kept[i].Done = slices.Contains(done, repository.Label(kept[i].SourceID))
		}
		return err
	})
}

func (r receipts) Dropped(ctx context.Context, sourceIDs []string) ([]string, error) {
	var dropped []string
	err := r.engine.persist(ctx, func() (err error) {
		dropped, err = r.engine.db.Dropped(ctx, r.queue(), r.device.id, labels(sourceIDs))
		return err
	})
	return slices.DeleteFunc(slices.Clone(sourceIDs), func(id string) bool { return !slices.Contains(dropped, repository.Label(id)) }), err
}

func (r receipts) Find(ctx context.Context, origin string, sourceIDs []string) ([]devices.Receipt, error) {
	found := make([]devices.Receipt, len(sourceIDs))
	return found, r.engine.persist(ctx, func() error {
		kept, err := r.engine.db.Receipts(ctx, repository.Label(origin), labels(sourceIDs))
		for i, id := range sourceIDs {
			receipt := kept[repository.Label(id)]
			found[i] = devices.Receipt{SourceID: id, Handle: receipt.Handle, Done: receipt.Done}
		}
		return err
	})
}

func (r receipts) Finish(ctx context.Context, origin string, sourceIDs []string) error {
	return r.engine.persist(ctx, func() error {
		return r.engine.db.FinishReceipts(ctx, repository.Label(origin), labels(sourceIDs), r.staleAt(doneReceiptLife))
	})
}

// Waiting implements [devices.ReceiptTracker].
func (r receipts) Waiting(ctx context.Context, origin string, sourceIDs []string) ([]string, error) {
	var waiting map[string]bool
	err := r.engine.persist(ctx, func() (err error) {
		rememberUntil := time.Now().Add(r.engine.options.Remember)
		waiting, err = r.engine.db.WaitingReceipts(ctx, r.queue(), r.device.id, repository.Label(origin), labels(sourceIDs), rememberUntil)
		return err
	})
	return slices.DeleteFunc(slices.Clone(sourceIDs), func(id string) bool { return !waiting[repository.Label(id)] }), err
}

// Open implements [devices.ReceiptTracker].
func (r receipts) Open(ctx context.Context, origin string, limit int) ([]devices.OpenReceipt, error) {
	var stored []repository.OpenReceipt
	err := r.engine.persist(ctx, func() (err error) {
		stored, err = r.engine.db.OpenReceipts(ctx, repository.Label(origin), limit)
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
	return time.Now().Add(max(life, r.engine.options.Remember))
}

// queue returns the queue that the device emits into, or 0 if none stands after it.
func (r receipts) queue() repository.QueueID {
	row := r.device.channel.devices
	for _, d := range row[slices.Index(row, r.device):] {
		if d.queue != nil {
			return d.queue.queue.ID
		}
	}
	return 0
}

// persist uses the database until that works or ctx ends.
func (e *Engine) persist(ctx context.Context, use func() error) error {
	for failures := 1; ; failures++ {
		err := use()
		if ctx.Err() == nil {
			e.trouble(err)
		}
		if err == nil {
			return nil
		}
		if !backoff.Sleep(ctx, backoff.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second}.Wait(failures)) {
			return fmt.Errorf("the database did not answer: %s", repository.Cause(err))
		}
	}
}

func labels(ids []string) []string {
	labels := make([]string, len(ids))
	for i, id := range ids {
		labels[i] = repository.Label(id)
	}
	return labels
}
