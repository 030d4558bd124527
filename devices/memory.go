package devices

import (
	"context"
	"errors"
)

// ErrBusy says that the node's memory budget had no room before the wait ended.
var ErrBusy = errors.New("the server's memory budget is spent")

// Memory is a source's way into the node's budget for messages in flight. The nil Memory has no limit.
type Memory func(ctx context.Context, size Size) (Hold, error)

// A Hold is room in the budget, kept from before bodies are read until they have their verdicts.
type Hold interface {
	// Resize corrects the size, and never waits.
	Resize(Size)
	// Release gives the room back.
	Release()
}

// Take waits for room for bodies of this size in all, and fails with [ErrBusy]
// when ctx ends. Release one hold before waiting for the next.
func (m Memory) Take(ctx context.Context, size Size) (Hold, error) {
	if m == nil {
		return unlimited{}, nil
	}
	return m(ctx, size)
}

type unlimited struct{}

func (unlimited) Resize(Size) {}
func (unlimited) Release()    {}
