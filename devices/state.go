package devices

import "context"

// State is one small value that a source keeps across restarts and nodes, such
// as its progress. Save it after [Emit], so that a crash between the two only
// repeats messages. If the database is down, each call waits for it until ctx
// ends.
//
// The value belongs to the channel's first queue. After the channel is edited,
// it may have been saved with other settings, or by another kind of source.
type State interface {
	// Load returns the value, which is empty if none was saved.
	Load(ctx context.Context) (string, error)
	Save(ctx context.Context, value string) error
}
