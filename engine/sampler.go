package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// A sampler stores the counts of this node's queues, for the charts.
type sampler struct {
	db       *repository.DB
	database *health.Database
	log      *slog.Logger
	snapshot func() *Snapshot
	serial   int64
	// unsent is a report that the database has not confirmed. It is sent again unchanged, so that it is not counted twice.
	unsent *monitor.Report
}

func newSampler(e *Engine) *sampler {
	return &sampler{db: e.db, database: e.database, log: e.options.Log, snapshot: e.Snapshot}
}

// run reports at the end of each step, and once more when ctx ends.
func (s *sampler) run(ctx context.Context) {
	var pruned time.Time
	for {
		step := time.Now().Truncate(telemetry.SampleInterval)
		if !backoff.Sleep(ctx, time.Until(step.Add(telemetry.SampleInterval))) {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			if err := s.report(last, step); err != nil {
				s.log.Debug("cannot store this node's last sample, so the charts will not show it", "cause", repository.Cause(err))
			}
			return
		}
		err := s.report(ctx, step)
		if err == nil && time.Since(pruned) > time.Minute {
			pruned = time.Now()
			err = monitor.PruneSamples(ctx, s.db, time.Now())
		}
		if err != nil {
			s.database.Report(err)
		}
	}
}

func (s *sampler) report(ctx context.Context, step time.Time) error {
	if s.unsent != nil {
		if err := monitor.AddReport(ctx, s.db, s.unsent); err != nil {
			return err
		}
	}
	s.serial++
	s.unsent = &monitor.Report{
		Serial:    s.serial,
		At:        step,
		Queues:    map[record.QueueID]telemetry.Activity{},
		Handovers: map[monitor.Link]int64{},
	}
	for _, q := range s.snapshot().Queues {
		q.DrainCounts(s.unsent)
	}
	err := monitor.AddReport(ctx, s.db, s.unsent)
	if err == nil {
		s.unsent = nil
	}
	return err
}
