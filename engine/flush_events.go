package engine

import "context"

// FlushEvents stores the events that this node has logged so far, including the repeats that it holds back.
func (e *Engine) FlushEvents(ctx context.Context) error { return e.events.Flush(ctx) }
