package engine

import "context"

// FlushEvents stores the events that this node has logged so far, including the repeats that it holds back, and its devices' failures.
func (e *Engine) FlushEvents(ctx context.Context) error {
	if err := e.deviceReporter.Report(ctx); err != nil {
		return err
	}
	return e.events.Flush(ctx)
}
