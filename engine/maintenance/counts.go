package maintenance

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

const foldEvery = time.Second

// foldCounts keeps the counts cheap to read, and the queued messages cheap to find.
func (s *Service) foldCounts(ctx context.Context) {
	// lagging has the queues whose watermarks may be able to rise.
	lagging := map[record.QueueID]bool{}
	for id := range s.snapshot().Queues {
		lagging[id] = true
	}
	next := time.Now().Add(foldEvery)
	for backoff.Sleep(ctx, time.Until(next)) {
		next = time.Now().Add(foldEvery)
		changed, err := messages.FoldCounts(ctx, s.db)
		for _, id := range changed {
			lagging[id] = true
		}
		if err == nil {
			err = s.raiseWatermarks(ctx, lagging, next)
		}
		if err != nil {
			s.database.Report(err)
		}
	}
}

// raiseWatermarks takes a step for each of the queues in turn, until the deadline. It removes those that have caught up.
func (s *Service) raiseWatermarks(ctx context.Context, lagging map[record.QueueID]bool, deadline time.Time) error {
	for len(lagging) > 0 {
		for id := range lagging {
			more, err := messages.RaiseWatermark(ctx, s.db, id)
			if err != nil {
				return err
			}
			if !more {
				delete(lagging, id)
			}
			if time.Now().After(deadline) {
				return nil
			}
		}
	}
	return nil
}
