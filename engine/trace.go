package engine

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// maxSurvey is how many of a trace's first messages are looked at, and maxLegs how many messages are told in full.
	maxSurvey = 1000
	maxLegs   = 25
	// maxFocus is how many of the messages that were asked for are followed.
	maxFocus = 10
)

// A Trace is all that descends from one arrival, or from those that share a traceparent, across queues.
type Trace struct {
	ID [16]byte
	// Where says where the arrival is now, and Subject is the message that this is about.
	Where   string
	Subject *Message
	// Messages are those told in full. Each is followed by those that it handed over.
	Messages []*Message
	// Seen counts the messages that were looked at, and Left those of them that are not in Messages.
	Seen int64
	Left []LeftOut
	// More says that the trace has messages that were not looked at.
	More bool
}

// A LeftOut counts a trace's messages in one queue and state that are not told in full.
type LeftOut struct {
	Channel, Queue string
	State          repository.State
	Count          int64
}

// A family is the known messages of a trace, by id.
type family map[int64]repository.Summary

func (f family) add(messages []repository.Summary) {
	for _, m := range messages {
		f[m.ID] = m
	}
}

// line returns a message and its known ancestors, the eldest first.
func (f family) line(id int64) (ids []int64) {
	for m, known := f[id]; known; m, known = f[m.Parent] {
		ids = append(ids, m.ID)
	}
	slices.Reverse(ids)
	return ids
}

// ends returns the messages that no other has taken over from, the most troubled first.
func (f family) ends() []repository.Summary {
	ends := maps.Clone(f)
	for _, m := range f {
		if state := f[m.Parent].State; state == repository.Processed || m.CopyOf() != 0 && !state.Waits() {
			delete(ends, m.Parent)
		}
	}
	order := []repository.State{repository.Errored, repository.Queued, repository.Delayed, repository.Shelved, repository.Filtered, repository.Processed}
	return slices.SortedFunc(maps.Values(ends), func(a, b repository.Summary) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), cmp.Compare(a.ID, b.ID))
	})
}

// Trace returns a trace, at a cost that does not grow with its size. Where it
// has too many messages to tell, those in focus come first, with the messages
// before and after them, and then those in trouble.
func (e *Engine) Trace(ctx context.Context, id string, focus ...int64) (*Trace, error) {
	raw, err := hex.DecodeString(strings.ReplaceAll(id, "-", ""))
	if err != nil || len(raw) != 16 {
		return nil, refuse(ErrNotFound, "there is no trace %.64q; a trace id has 32 hex digits", id)
	}
	t, f := &Trace{ID: [16]byte(raw)}, family{}
	first, err := e.db.Trace(ctx, t.ID, maxSurvey+1)
	if err != nil {
		return nil, unavailable(err)
	}
	f.add(first[:min(len(first), maxSurvey)])
	if t.More = len(first) > maxSurvey; t.More {
		if err := e.follow(ctx, f, t.ID, focus[:min(len(focus), maxFocus)]); err != nil {
			return nil, unavailable(err)
		}
	}
	var asked, others []repository.Summary
	for _, end := range f.ends() {
		if slices.ContainsFunc(f.line(end.ID), func(id int64) bool { return slices.Contains(focus, id) }) {
			asked = append(asked, end)
		} else {
			others = append(others, end)
		}
	}
	told, err := e.tell(ctx, f, slices.Concat(asked, others))
	if err != nil {
		return nil, err
	}
	partial := t.More && (asked == nil || len(asked) >= maxLegs)
	if asked == nil {
		asked = others
	}
	if len(asked) == 0 || told[asked[0].ID] == nil {
		return nil, refuse(ErrNotFound, "there is no stored message of the trace %.64q", id)
	}
	t.Subject, t.Seen, t.Left = told[asked[0].ID], int64(len(f)), f.leftOut(told)
	t.Where = where(t.Subject, asked, partial, f.copied(t.Subject.ID))
	t.Messages = slices.SortedFunc(maps.Values(told), func(a, b *Message) int { return slices.Compare(f.line(a.ID), f.line(b.ID)) })
	return t, nil
}

// copied reports whether a message is an edited copy, or descends from one.
func (f family) copied(id int64) bool {
	return slices.ContainsFunc(f.line(id), func(id int64) bool { return f[id].CopyOf() != 0 })
}

// tell reads the ends in full, each with its ancestors, until it has maxLegs messages.
func (e *Engine) tell(ctx context.Context, f family, ends []repository.Summary) (map[int64]*Message, error) {
	told := map[int64]*Message{}
	for _, end := range ends {
		for _, id := range slices.Backward(f.line(end.ID)) {
			if len(told) == maxLegs {
				return told, nil
			} else if told[id] != nil {
				break
			}
			m, err := e.message(ctx, id)
			if err == nil {
				told[id] = m
			} else if !errors.Is(err, repository.ErrNotFound) {
				return nil, unavailable(err)
			}
		}
	}
	return told, nil
}

// follow adds messages of a trace to a family, with some of their ancestors and descendants.
func (e *Engine) follow(ctx context.Context, f family, trace [16]byte, focus []int64) error {
	for _, id := range focus {
		for n := 0; id != 0 && n < maxLegs; n++ {
			d, err := e.db.Message(ctx, id)
			if err != nil && !errors.Is(err, repository.ErrNotFound) {
				return err
			} else if err != nil || d.TraceID != trace {
				break
			}
			f[id], id = d.Summary, d.Parent
		}
	}
	next := slices.DeleteFunc(slices.Clone(focus), func(id int64) bool { return f[id].ID == 0 })
	for i := 0; i < min(len(next), maxLegs); i++ {
		after, err := e.after(ctx, next[i])
		if err != nil && !errors.Is(err, repository.ErrNotFound) {
			return err
		}
		f.add(after)
		for _, m := range after {
			next = append(next, m.ID)
		}
	}
	return nil
}

// after returns a message's copies, and what its last try handed over.
func (e *Engine) after(ctx context.Context, id int64) ([]repository.Summary, error) {
	d, err := e.db.Message(ctx, id)
	if err != nil {
		return nil, err
	}
	copies, err := e.db.Copies(ctx, id, maxCopies)
	if err != nil || d.State != repository.Processed {
		return copies, err
	}
	from := d.TriedAt.Add(-100 * time.Millisecond)
	if steps := record.Steps(d.History); steps != nil {
		from = steps[len(steps)-1].At.Time()
	}
	successors, err := e.db.Successors(ctx, &d.Summary, from, 2*maxSurvey, maxLegs)
	return append(copies, successors...), err
}

func (f family) leftOut(told map[int64]*Message) (left []LeftOut) {
	counts := map[LeftOut]int64{}
	for id, m := range f {
		if told[id] == nil {
			counts[LeftOut{Channel: m.Channel, Queue: m.Queue, State: m.State}]++
		}
	}
	for group, count := range counts {
		group.Count = count
		left = append(left, group)
	}
	slices.SortFunc(left, func(a, b LeftOut) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.State, b.State))
	})
	return left
}
