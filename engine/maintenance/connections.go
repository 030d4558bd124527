package maintenance

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// shareConnections keeps the node within its part of the database's connection limits, and logs when a limit restricts it.
func (s *Service) shareConnections(ctx context.Context) {
	var warned bool
	var warnedAt time.Time
	for {
		// An error is not reported here. The queues meet the same error, and report it.
		shortage, err := s.db.ShareConnections(ctx)
		if err == nil && shortage == nil {
			warned = false
		}
		if shortage != nil && !warned && time.Since(warnedAt) >= time.Minute {
			warned = true
			warnedAt = time.Now()
			s.options.Log.Warn("a connection limit of the database leaves this node fewer connections than it would use",
				"event", "database.limited",
				"limit_of", shortage.Limit, "limit", shortage.Allowed, "connections", shortage.Share, "wanted", shortage.Wanted)
		}
		if !backoff.Sleep(ctx, time.Second) {
			return
		}
	}
}
