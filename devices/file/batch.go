package file

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/devices"
)

var errKeyStopped = errors.New("an earlier message of its key was not written")

// A group is the messages of a batch that are stored by one write. members has
// their indexes.
type group struct {
	target  target
	members []int
	// records has the bytes of each member.
	records [][]byte
}

// stoppedKeys has the keys that have a message that was not written. The empty
// key never stops, because messages without a key have no order.
type stoppedKeys map[string]bool

func (s stoppedKeys) add(key string) {
	if key != "" {
		s[key] = true
	}
}

// KeepsKeyOrder implements [devices.KeyKeeper].
func (*writer) KeepsKeyOrder() {}

// ProcessBatch implements [devices.BatchProcessor]. Each group is on the disk
// before the next begins, so the order of a key is kept even after a crash.
func (w *writer) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := make([]devices.Result, len(messages))
	for i := range results {
		results[i] = devices.Cancel(errKeyStopped)
	}
	stopped := stoppedKeys{}
	for _, g := range w.plan(ctx, messages, results) {
		var (
			positions []int
			pending   []*devices.Message
			records   [][]byte
		)
		for n, i := range g.members {
			if !stopped[messages[i].Key] {
				positions = append(positions, i)
				pending = append(pending, messages[i])
				records = append(records, g.records[n])
			}
		}
		if len(pending) == 0 {
			continue
		}
		result := w.deliver(ctx, g.target, records, pending...)
		for _, i := range positions {
			results[i] = result
			if result.Outcome != devices.Passed {
				stopped.add(messages[i].Key)
			}
		}
	}
	return results
}

// plan groups the messages, and sets the results of those that cannot be
// prepared. Appends to one file share a group, unless a message would then be
// written before an earlier message of its key that goes to another file.
func (w *writer) plan(ctx context.Context, messages []*devices.Message, results []devices.Result) (groups []group) {
	lastOfTarget := map[target]int{}
	lastOfKey := map[string]int{}
	stopped := stoppedKeys{}
	for i, m := range messages {
		if stopped[m.Key] {
			continue
		}
		t, record, refusal := w.prepare(ctx, m)
		if t.path == "" {
			results[i] = refusal
			stopped.add(m.Key)
			continue
		}
		at, found := lastOfTarget[t]
		if !found || !w.Append || at < lastOfKey[m.Key] {
			at = len(groups)
			groups = append(groups, group{target: t})
			lastOfTarget[t] = at
		}
		groups[at].members = append(groups[at].members, i)
		groups[at].records = append(groups[at].records, record)
		if m.Key != "" {
			lastOfKey[m.Key] = at
		}
	}
	return groups
}
