package devices

import "context"

// State is one small value that a source keeps across restarts and nodes, such
// as how far it has come. Save it after [Emit], so that a crash between the two
// only repeats messages. Each call waits for the database while ctx lasts.
//
// The value belongs to the channel's first queue. After an edit it may be one
// that other settings, or another kind of source, have saved.
type State interface {
	// Load returns the value, which is empty if none was saved.
	Load(ctx context.Context) (string, error)
	Save(ctx context.Context, value string) error
}
