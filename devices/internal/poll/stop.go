package poll

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// stopTimeout is how long a stop waits for a source to finish what it has stored.
// Nothing is lost without that: the next run reads it again, and intake drops the repeats.
const stopTimeout = 2 * time.Second

// Finishing returns the context in which a source finishes its work. It ends shortly after ctx, or with [devices.Grace].
func Finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	finishing, cancel := context.WithCancel(devices.Grace(ctx))
	stopWatching := context.AfterFunc(ctx, func() {
		backoff.Sleep(finishing, stopTimeout)
		cancel()
	})
	return finishing, func() {
		stopWatching()
		cancel()
	}
}
