package inspect

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

const (
	// maxExamined is how many of a trace's first messages are examined.
	maxExamined = 1000
	// maxTraceMessages is how many messages are returned with their history.
	maxTraceMessages = 25
	// maxFocus is how many of the messages that were asked for are followed.
	maxFocus = 10
)

// A Trace is all that descends from one arrival, or from those that share a traceparent, across queues.
type Trace struct {
	ID [16]byte
	// Where says where the arrival is now, and Subject is the message that this is about.
	Where   string
	Subject *Message
	// Arrival is the oldest stored ancestor of Subject, or Subject itself.
	Arrival record.Summary
	// Matches says what a search has found in the trace, such as "order is A-1". Containing is as in [Found].
	Matches    []string
	Containing []record.Hit
	// ValueChanged says that a fix has replaced the searched value, so Subject may not have it.
	ValueChanged bool
	// Messages are those that are returned with their history. Each is followed by those that it handed over.
	Messages []*Message
	// Seen counts the messages that were looked at, and Left those of them that are not in Messages.
	Seen int64
	Left []LeftOut
	// More says that the trace has messages that were not looked at.
	More bool
	// Unsure says that some of those may have failed or still wait. Caveat is the end of Where, if it says why not all may be well.
	Unsure bool
	Caveat string
	// Splits has the progress of its first splits, the newest first.
	Splits []record.SplitProgress
}

// A LeftOut counts a trace's messages in one queue and state that are not in [Trace.Messages].
type LeftOut struct {
	Channel, Queue string
	State          record.State
	Count          int64
}

// A traceTree is the known messages of a trace, by id.
type traceTree map[int64]record.Summary

func (tree traceTree) add(messages []record.Summary) {
	for _, m := range messages {
		tree[m.ID] = m
	}
}

// ancestry returns a message and its known ancestors, the oldest first.
func (tree traceTree) ancestry(id int64) (ids []int64) {
	for m, known := tree[id]; known; m, known = tree[m.Parent] {
		ids = append(ids, m.ID)
	}
	slices.Reverse(ids)
	return ids
}

// leaves returns the messages that no other message continues. Errors come first, and processed messages last.
func (tree traceTree) leaves() []record.Summary {
	leaves := maps.Clone(tree)
	for _, m := range tree {
		if continues(m, tree[m.Parent]) {
			delete(leaves, m.Parent)
		}
	}
	order := []string{"errored", "queued", "delayed", "shelved", "replaced", "moved", "filtered", "processed"}
	return slices.SortedFunc(maps.Values(leaves), func(a, b record.Summary) int {
		return cmp.Or(slices.Index(order, a.Status())-slices.Index(order, b.Status()), cmp.Compare(a.ID, b.ID))
	})
}

// continues reports whether a message's result stands for that of its parent.
// No copy stands for a message that was processed, or that may still be.
func continues(m, parent record.Summary) bool {
	switch {
	case parent.Replaced:
		return m.IsFixOf(parent)
	case m.IsCopy():
		return m.CopyOf() != 0 && parent.State != record.Processed && !parent.State.Waits()
	}
	return parent.State == record.Processed
}

// Trace returns a trace, at a cost that does not grow with its size. If it has too many messages to return,
// those in focus come first, with their ancestors and descendants. Errored and waiting messages come next.
func (in *Inspector) Trace(ctx context.Context, id string, focus ...int64) (*Trace, error) {
	return in.Answer(ctx, id, Found{}, focus...)
}

// Answer is [Inspector.Trace] for a search. The trace's messages that the search has found are in focus too.
func (in *Inspector) Answer(ctx context.Context, id string, found Found, focus ...int64) (*Trace, error) {
	raw, err := hex.DecodeString(strings.ReplaceAll(id, "-", ""))
	if err != nil || len(raw) != 16 {
		return nil, errs.New(errs.ErrNotFound, "there is no trace %.64q; a trace id has 32 hex digits", id)
	}
	t := &Trace{ID: [16]byte(raw)}
	q := question{focus: slices.Clone(focus)}
	for _, hit := range slices.Backward(found.Hits) {
		if hit.TraceID == t.ID {
			q.addHit(in.policy, hit, found.Term)
		}
	}
	for _, hit := range found.Containing {
		hit.Summary = in.policy.summary(hit.Summary)
		t.Containing = append(t.Containing, hit)
	}
	tree := traceTree{}
	first, err := search.Trace(ctx, in.db, t.ID, maxExamined+1)
	if err != nil {
		return nil, errs.Database(err)
	}
	tree.add(first[:min(len(first), maxExamined)])
	t.More = len(first) > maxExamined
	if err := in.readSplitsAndFocus(ctx, t, tree, q.focus); err != nil {
		return nil, errs.Database(err)
	}
	deciding := q.messages(tree)
	asked := deciding.leaves()
	detailed, err := in.readMessages(ctx, tree, slices.Concat(asked, tree.leaves()))
	if err != nil {
		return nil, err
	}
	if len(asked) == 0 || detailed[asked[0].ID] == nil {
		return nil, errs.New(errs.ErrNotFound, "there is no stored message of the trace %.64q", id)
	}
	whole := len(deciding) == len(tree)
	partial := t.More && (whole || len(asked) >= maxTraceMessages)
	t.Subject = detailed[asked[0].ID]
	t.Arrival = in.policy.summary(tree[tree.ancestry(t.Subject.ID)[0]])
	t.Matches = q.matches
	t.Seen = int64(len(tree))
	t.Left = tree.leftOut(detailed)
	t.Where = describeTrace(t.Subject, asked, partial, tree.subjectText(t.Subject.ID))
	if partial && len(t.Splits) == 1 && t.Splits[0].Parts >= maxExamined {
		t.Where = describeSplit(t.Splits[0], t.Subject)
	}
	for _, leaf := range asked {
		change := q.changedValue(tree, leaf.ID)
		if change != nil {
			change.fix = in.policy.summary(change.fix)
			t.addChangedValue(*change, len(asked) == 1 && !partial)
			break
		}
	}
	t.addCaveat(partial || len(asked) > 1 || len(q.focus) == 0)
	t.Where += describeCopies(otherCopies(tree, deciding))
	t.Messages = slices.SortedFunc(maps.Values(detailed), func(a, b *Message) int {
		return slices.Compare(tree.ancestry(a.ID), tree.ancestry(b.ID))
	})
	return t, nil
}

// readSplitsAndFocus sets the trace's splits. If the trace is large, it adds the messages
// in focus to the tree, and a part of each split that has failed or still waits.
func (in *Inspector) readSplitsAndFocus(ctx context.Context, t *Trace, tree traceTree, focus []int64) error {
	splits, err := search.SplitsOfTrace(ctx, in.db, t.ID, maxSplits)
	t.Splits = in.policy.splits(splits)
	if err != nil || !t.More {
		return err
	}
	followed := slices.Clone(focus[:min(len(focus), maxFocus)])
	for _, split := range splits {
		open, err := in.openPart(ctx, split)
		if err != nil {
			return err
		}
		followed = append(followed, open...)
	}
	open, err := in.openMessages(ctx, t, tree)
	if err != nil {
		return err
	}
	return in.follow(ctx, tree, t.ID, append(followed, open...))
}

// readMessages reads the leaves with their history, each with its ancestors, up to maxTraceMessages in all.
func (in *Inspector) readMessages(ctx context.Context, tree traceTree, leaves []record.Summary) (map[int64]*Message, error) {
	detailed := map[int64]*Message{}
	for _, leaf := range leaves {
		for _, id := range slices.Backward(tree.ancestry(leaf.ID)) {
			if len(detailed) == maxTraceMessages {
				return detailed, nil
			}
			if detailed[id] != nil {
				break
			}
			m, err := in.message(ctx, id)
			if err == nil {
				detailed[id] = m
			} else if !errors.Is(err, repository.ErrNotFound) {
				return nil, errs.Database(err)
			}
		}
	}
	return detailed, nil
}

// follow adds messages of a trace to the tree, with some of their ancestors and descendants.
func (in *Inspector) follow(ctx context.Context, tree traceTree, trace [16]byte, focus []int64) error {
	for _, id := range focus {
		for n := 0; id != 0 && n < maxTraceMessages; n++ {
			d, err := search.Message(ctx, in.db, id)
			if err != nil && !errors.Is(err, repository.ErrNotFound) {
				return err
			}
			if err != nil || d.TraceID != trace {
				break
			}
			tree[id] = d.Summary
			id = d.Parent
		}
	}
	next := slices.DeleteFunc(slices.Clone(focus), func(id int64) bool { return tree[id].ID == 0 })
	for i := 0; i < min(len(next), maxTraceMessages); i++ {
		after, err := in.successors(ctx, next[i])
		if err != nil && !errors.Is(err, repository.ErrNotFound) {
			return err
		}
		tree.add(after)
		for _, m := range after {
			next = append(next, m.ID)
		}
	}
	return nil
}

// successors returns a message's copies, and what its last attempt handed over.
func (in *Inspector) successors(ctx context.Context, id int64) ([]record.Summary, error) {
	d, err := search.Message(ctx, in.db, id)
	if err != nil {
		return nil, err
	}
	copies, err := search.Copies(ctx, in.db, id, maxCopies)
	if err != nil || d.State != record.Processed {
		return copies, err
	}
	// A requeued message may have handed over before, and its history says when it last did.
	var from time.Time
	if steps := record.Steps(d.History); steps != nil {
		from = steps[len(steps)-1].At.Time()
	}
	successors, err := search.Successors(ctx, in.db, id, from, maxTraceMessages)
	return append(copies, successors...), err
}

func (tree traceTree) leftOut(detailed map[int64]*Message) (left []LeftOut) {
	counts := map[LeftOut]int64{}
	for id, m := range tree {
		if detailed[id] == nil {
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
