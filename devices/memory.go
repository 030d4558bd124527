package devices

import (
	"context"
	"errors"
)

// ErrBusy means that the wait for room in the node's memory budget timed out.
var ErrBusy = errors.New("the server's memory budget is spent")

// Memory reserves part of the node's memory budget for messages in flight. A
// nil Memory has no limit.
type Memory func(ctx context.Context, size Size) (Hold, error)

// A Hold is a reservation in the memory budget. A source takes it before it
// reads bodies, and releases it when they have their verdicts.
type Hold interface {
	// Resize corrects the reserved size. It never waits.
	Resize(Size)
	// Release ends the reservation.
	Release()
}

// Take waits until it can reserve size bytes, which is the total of the bodies.
// It fails with [ErrBusy] when ctx ends. Release one Hold before you wait for
// the next.
func (m Memory) Take(ctx context.Context, size Size) (Hold, error) {
	if m == nil {
		return unlimited{}, nil
	}
	return m(ctx, size)
}

type unlimited struct{}

func (unlimited) Resize(Size) {}
func (unlimited) Release()    {}
