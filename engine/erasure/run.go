package erasure

import (
	"context"
	"time"

	erasuredb "github.com/sluice-engine/sluice/repository/erasure"
)

const (
	// idlePoll is how often a node looks for erasures, and busyPoll how often while one waits or another node has it.
	idlePoll = time.Second
	busyPoll = 100 * time.Millisecond
	// slowStep is the time after which a step is followed by a pause of its own length, which limits the load on the database.
	slowStep = 50 * time.Millisecond
)

// Run implements [engine.Service].
func (s *Service) Run(ctx, _ context.Context) {
	for ctx.Err() == nil {
		wait, err := s.work(ctx)
		if err != nil {
			s.engine.Database().Report(err)
			wait = idlePoll
		}
		select {
		case <-ctx.Done():
		case <-s.added:
		case <-time.After(wait):
		}
	}
}

// work does what the running erasures need from this node now, and returns how long to wait before the next call.
func (s *Service) work(ctx context.Context) (wait time.Duration, err error) {
	running, awaitEvents, err := erasuredb.Running(ctx, s.db)
	if err != nil || !running {
		return idlePoll, err
	}
	if len(awaitEvents) > 0 {
		if err := s.engine.FlushEvents(ctx); err != nil {
			return 0, err
		}
		if err := erasuredb.ConfirmEvents(ctx, s.db, awaitEvents); err != nil {
			return 0, err
		}
	}

	began := time.Now()
	step, err := erasuredb.Step(ctx, s.db)
	took := time.Since(began)
	switch {
	case err != nil || step.Erasure == 0:
		return busyPoll, err
	case step.Finished:
		return 0, s.logReceipt(ctx, step.Erasure)
	case took > slowStep:
		return took, nil
	}
	return 0, nil
}

func (s *Service) logReceipt(ctx context.Context, id int64) error {
	receipt, err := erasuredb.Get(ctx, s.db, id)
	if err != nil {
		return err
	}
	s.engine.Options().Log.Info("an erasure has finished", "event", "erasure.finished",
		"erasure", id, "state", receipt.State(), "by", receipt.By, "removed", receipt.Total().Removed)
	return nil
}
