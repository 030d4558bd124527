package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// shareConnections keeps the node within its part of the database's connection limits, and logs when one holds it back.
func (e *Engine) shareConnections(ctx context.Context) {
	var warned bool
	var warnedAt time.Time
	for {
		// A failure is left to the work to report, which meets the same one.
		shortage, err := e.db.ShareConnections(ctx)
		if err == nil && shortage == nil {
			warned = false
		}
		if shortage != nil && !warned && time.Since(warnedAt) >= quietFor {
			warned, warnedAt = true, time.Now()
			e.options.Log.Warn("a connection limit of the database leaves this node fewer connections than it would use", "event", "database.limited",
				"limit_of", shortage.Limit, "limit", shortage.Allowed, "connections", shortage.Share, "wanted", shortage.Wanted)
		}
		if !backoff.Sleep(ctx, time.Second) {
			return
		}
	}
}
