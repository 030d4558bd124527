package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// foldCounts keeps the counts cheap to read.
func (e *Engine) foldCounts(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) {
		if err := e.db.FoldCounts(ctx); err != nil {
			e.trouble(err)
		}
	}
}

// runJobs works through operators' jobs. It also looks unasked, for those that a stopped node left.
func (e *Engine) runJobs(ctx context.Context) {
	poll := time.NewTicker(2 * time.Second)
	defer poll.Stop()
	for ctx.Err() == nil {
		step, stepped, err := e.db.StepJob(ctx, record.WithoutQuotes)
		if err != nil {
			e.trouble(err)
		}
		if stepped {
			if q := e.queues[step.Queue]; q != nil {
				q.queue.Notice(step.Revision)
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-e.jobAdded:
		case <-poll.C:
		}
	}
}
