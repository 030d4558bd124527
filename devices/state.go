package devices

import (
	"context"
	"errors"
)

// State is one small value that a source keeps across restarts and nodes, such
// as its progress. Save it after [Emit], so that a crash between the two only
// repeats messages, which intake drops by their source ids. If the database is
// down, each call waits for it until ctx ends.
//
// The value belongs to the channel's first queue. After the channel is edited,
// it may have been saved with other settings, or by another kind of source.
type State interface {
	// Load returns the value, which is empty if none was saved.
	Load(ctx context.Context) (string, error)
	// CompareAndSet stores value if the stored one is old, or is value already.
	// Otherwise it returns [ErrStateChanged].
	//
	// For a [Singleton] it also fails with that error once the node has lost
	// the queue, so an old owner cannot move the value back.
	CompareAndSet(ctx context.Context, old, value string) error
}

// ErrStateChanged means that another node or an operator has taken over the
// [State]. Load it again before you go on.
var ErrStateChanged = errors.New("another node or an operator has changed the source's state")
