package maintenance

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository/messages"
)

const (
	extendSpansEvery = 2 * time.Second
	dropSpansEvery   = time.Hour
)

// keepSpans updates the summaries that make time filters fast.
func (s *Service) keepSpans(ctx context.Context) {
	var droppedAt time.Time
	for backoff.Sleep(ctx, extendSpansEvery) {
		var err error
		for more := true; more && err == nil; {
			more, err = messages.ExtendSpans(ctx, s.db)
		}
		if err == nil && time.Since(droppedAt) >= dropSpansEvery {
			droppedAt = time.Now()
			err = messages.DropEmptySpans(ctx, s.db)
		}
		if err != nil {
			s.database.Report(err)
		}
	}
}
