package file

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/devices"
)

var errKeyStopped = errors.New("an earlier message of its key was not written")

// A group is the messages of a batch that one write stores, by their positions.
type group struct {
	target  target
	members []int
}

// stoppedKeys holds the keys that have a message which was not written. The
// empty key is never among them, since it ties no messages together.
type stoppedKeys map[string]bool

func (s stoppedKeys) add(key string) { s[key] = key != "" }

// KeepsKeyOrder implements [devices.KeyKeeper].
func (*writer) KeepsKeyOrder() {}

// ProcessBatch implements [devices.BatchProcessor]. Each group is on the disk
// before the next begins, so not even a crash lets a message overtake its key.
func (w *writer) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := make([]devices.Result, len(messages))
	for i := range results {
		results[i] = devices.Cancel(errKeyStopped)
	}
	stopped := stoppedKeys{}
	for _, g := range w.plan(ctx, messages, results) {
		var (
			positions []int
			due       []*devices.Message
		)
		for _, i := range g.members {
			if !stopped[messages[i].Key] {
				positions, due = append(positions, i), append(due, messages[i])
			}
		}
		if len(due) == 0 {
			continue
		}
		result := w.deliver(ctx, g.target, due...)
		for _, i := range positions {
			if results[i] = result; result.Outcome != devices.Passed {
				stopped.add(messages[i].Key)
			}
		}
	}
	return results
}

// plan groups the messages, and sets the results of those that have no path.
// Appends to one file share a group, unless that would write a message before
// an earlier one of its key that goes to another file.
func (w *writer) plan(ctx context.Context, messages []*devices.Message, results []devices.Result) (groups []group) {
	lastOfTarget, lastOfKey, stopped := map[target]int{}, map[string]int{}, stoppedKeys{}
	for i, m := range messages {
		if stopped[m.Key] {
			continue
		}
		t, refusal := w.targetOf(ctx, m)
		if t.path == "" {
			results[i] = refusal
			stopped.add(m.Key)
			continue
		}
		at, found := lastOfTarget[t]
		if !found || !w.Append || at < lastOfKey[m.Key] {
			at, groups = len(groups), append(groups, group{target: t})
			lastOfTarget[t] = at
		}
		groups[at].members = append(groups[at].members, i)
		if m.Key != "" {
			lastOfKey[m.Key] = at
		}
	}
	return groups
}
