package devicetest

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// receipts implements [devices.Receipts] in memory. It does not track messages,
// so Dropped returns nothing.
type receipts struct {
	mu   sync.Mutex
	kept map[[2]string]devices.Receipt
}

func (r *receipts) Keep(_ context.Context, origin string, receipts []devices.Receipt) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range receipts {
		key := [2]string{origin, receipts[i].SourceID}
		receipts[i].Done = r.kept[key].Done
		r.kept[key] = receipts[i]
	}
	return nil
}

func (*receipts) Dropped(context.Context, []string) ([]string, error) { return nil, nil }

func (r *receipts) Find(_ context.Context, origin string, sourceIDs []string) ([]devices.Receipt, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := make([]devices.Receipt, len(sourceIDs))
	for i, id := range sourceIDs {
		found[i] = r.kept[[2]string{origin, id}]
		found[i].SourceID = id
	}
	return found, nil
}

func (r *receipts) Finish(_ context.Context, origin string, sourceIDs []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range sourceIDs {
		r.kept[[2]string{origin, id}] = devices.Receipt{SourceID: id, Done: true}
	}
	return nil
}
