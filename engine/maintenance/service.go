package maintenance

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	accessdb "github.com/sluice-engine/sluice/repository/access"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// A Service runs the maintenance of the database on one node.
type Service struct {
	db       *repository.DB
	database *health.Database
	options  engine.Options
	snapshot func() *engine.Snapshot
	purger   messages.Purger
}

// New returns the maintenance of an engine's database.
func New(e *engine.Engine, db *repository.DB) *Service {
	return &Service{db: db, database: e.Database(), options: e.Options(), snapshot: e.Snapshot}
}

// Run implements [engine.Service].
func (s *Service) Run(ctx, _ context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { s.shareConnections(ctx) })
	tasks.Go(func() { s.keepSpans(ctx) })
	tasks.Go(func() { s.foldCounts(ctx) })
	tasks.Go(func() { s.applyRetention(ctx) })
	tasks.Wait()
}

// applyRetention purges what is past its retention, on the maintenance schedule.
func (s *Service) applyRetention(ctx context.Context) {
	for {
		next := s.options.Maintenance.Next(time.Now())
		if next.IsZero() {
			return
		}
		if !backoff.Sleep(ctx, time.Until(next)) {
			return
		}
		_, err := s.Maintain(ctx)
		// An outage of the database has been logged already.
		if err != nil && ctx.Err() == nil && !s.database.IsFailing() {
			s.options.Log.Warn("maintenance has stopped, and goes on at its next time", "event", "maintenance.stopped", "cause", err)
		}
	}
}

// A purge is the progress of deleting one queue's expired messages in one state.
type purge struct {
	queue  record.QueueID
	state  record.State
	cutoff time.Time
	after  int64
}

// Maintain runs maintenance once, and returns how many messages it purged. It covers only the queues that this
// node owns, so each is maintained by one node. The queues alternate in bounded steps, so a large one does not
// delay the others.
func (s *Service) Maintain(ctx context.Context) (purged int, err error) {
	var purges []purge
	byQueue := map[record.QueueID]int64{}
	queues := s.snapshot().Queues
	for id, q := range queues {
		if q.Dispatched() {
			byQueue[id] = 0
			for state, retention := range q.Retention() {
				purges = append(purges, purge{queue: id, state: state, cutoff: time.Now().Add(-retention)})
			}
		}
	}
	for len(purges) > 0 {
		p := purges[0]
		purges = purges[1:]
		n, next, err := s.purger.Step(ctx, s.db, p.queue, p.state, p.cutoff, p.after)
		if err != nil {
			return purged, errs.Database(err)
		}
		byQueue[p.queue] += int64(n)
		queues[p.queue].Totals.Purged.Add(int64(n))
		purged += n
		p.after = next
		if next != 0 && queues[p.queue].Dispatched() {
			purges = append(purges, p)
		}
	}
	err = messages.RecordMaintenance(ctx, s.db, byQueue)
	if err == nil {
		err = s.sweepLogs(ctx)
	}
	for more := true; more && err == nil; {
		more, err = messages.SweepStep(ctx, s.db)
	}
	return purged, errs.Database(err)
}

// sweepLogs applies the retentions of the audit log and the event log.
func (s *Service) sweepLogs(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		more, err = accessdb.SweepAuditStep(ctx, s.db, time.Now().Add(-s.options.AuditRetention))
	}
	for more := true; more && err == nil; {
		more, err = monitor.SweepEventsStep(ctx, s.db, time.Now().Add(-s.options.EventRetention))
	}
	return err
}
