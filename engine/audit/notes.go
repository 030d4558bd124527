// Package audit collects what one request has shown and changed, for its entry in the audit log.
//
// The code that redacts or changes a message notes its id here. The server stores the notes before it sends the
// response. So a handler needs no code of its own to be audited.
package audit

import (
	"context"
	"fmt"
	"sync"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
)

// Notes are what a request has done so far. A nil *Notes discards everything, for work that no person asked for.
type Notes struct {
	// Position is that of the request's entry, if that was stored before the request began.
	Position record.LogPosition
	// Store, unless nil, is called by [Notes.Checkpoint].
	Store func()

	mu       sync.Mutex
	messages account.MessageUses
	summary  Summary
}

// A Summary is all of a request's notes except the ids of messages.
type Summary struct {
	Detail string
	// NoChange says why the request changed nothing. It is empty if it did change something, or only read.
	NoChange string
	// Search is the filter of a search of bodies or reasons, or nil.
	Search *record.Filter
	// Quotes says that a text was shown that may quote a message whose id is not known.
	Quotes bool
}

type notesKey struct{}

// WithNotes returns a context that carries the notes.
func WithNotes(ctx context.Context, n *Notes) context.Context {
	return context.WithValue(ctx, notesKey{}, n)
}

// From returns the notes that [WithNotes] stored, or nil.
func From(ctx context.Context) *Notes {
	n, _ := ctx.Value(notesKey{}).(*Notes)
	return n
}

func (n *Notes) update(change func()) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// Add notes a use of messages. It ignores the id 0.
func (n *Notes) Add(use account.Use, ids ...int64) {
	n.update(func() {
		if n.messages == nil {
			n.messages = account.MessageUses{}
		}
		for _, id := range ids {
			if id != 0 {
				n.messages[use] = append(n.messages[use], id)
			}
		}
	})
}

// SetDetail notes what the request's path does not say.
func (n *Notes) SetDetail(detail string) { n.update(func() { n.summary.Detail = detail }) }

// Unchanged notes that the request changed nothing, and why.
func (n *Notes) Unchanged(format string, args ...any) {
	n.update(func() { n.summary.NoChange = fmt.Sprintf(format, args...) })
}

// Searched notes a search of bodies or reasons. Even one without a match tells something about them.
func (n *Notes) Searched(f record.Filter) { n.update(func() { n.summary.Search = &f }) }

// Quoted notes that a text was shown that may quote a message whose id is not known.
func (n *Notes) Quoted() { n.update(func() { n.summary.Quotes = true }) }

// Entry returns [Notes.Position], or zero for nil.
func (n *Notes) Entry() record.LogPosition {
	if n == nil {
		return record.LogPosition{}
	}
	return n.Position
}

// Checkpoint stores the notes so far. A long request calls it after each step, so that its notes stay small and
// survive a crash.
func (n *Notes) Checkpoint() {
	if n != nil && n.Store != nil {
		n.Store()
	}
}

// Summary returns the notes other than ids.
func (n *Notes) Summary() (s Summary) {
	n.update(func() { s = n.summary })
	return s
}

// Take returns and forgets the messages with one use.
func (n *Notes) Take(use account.Use) (ids []int64) {
	n.update(func() {
		ids = n.messages[use]
		delete(n.messages, use)
	})
	return ids
}
