package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// maintain looks after the database until ctx ends.
func (e *Engine) maintain(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { e.shareConnections(ctx) })
	tasks.Go(func() { e.keepSpans(ctx) })
	tasks.Go(func() { e.applyRetention(ctx) })
	tasks.Wait()
}

// applyRetention purges what is past its retention, on the maintenance schedule.
func (e *Engine) applyRetention(ctx context.Context) {
	for next := e.options.Maintenance.Next(time.Now()); !next.IsZero(); next = e.options.Maintenance.Next(time.Now()) {
		if !backoff.Sleep(ctx, time.Until(next)) {
			return
		}
		// An outage of the database has been logged already.
		if _, err := e.Maintain(ctx); err != nil && ctx.Err() == nil && e.database.fault.Load() == nil {
			e.options.Log.Warn("maintenance has stopped, and goes on at its next time", "event", "maintenance.stopped", "cause", err)
		}
	}
}

// A purge is one state of one queue, on its way through what is past its retention.
type purge struct {
	queue  repository.QueueID
	state  repository.State
	cutoff time.Time
	after  int64
}

// Maintain does one run of maintenance now, and returns how many messages it
// purged. It keeps to the queues that this node owns, so each is maintained by
// one node. They take bounded steps in turn, so a large one holds up no other.
func (e *Engine) Maintain(ctx context.Context) (purged int, err error) {
	var purges []purge
	byQueue := map[repository.QueueID]int64{}
	queues := e.loaded().queues
	for id, q := range queues {
		if q.queue.Dispatched() {
			byQueue[id] = 0
			for state, retention := range q.Retention() {
				purges = append(purges, purge{id, state, time.Now().Add(-retention), 0})
			}
		}
	}
	for ; len(purges) > 0; purges = purges[1:] {
		p := purges[0]
		n, next, err := e.db.PurgeStep(ctx, p.queue, p.state, p.cutoff, p.after)
		if err != nil {
			return purged, unavailable(err)
		}
		byQueue[p.queue] += int64(n)
		queues[p.queue].queue.Totals.Purged.Add(int64(n))
		if purged, p.after = purged+n, next; next != 0 && queues[p.queue].queue.Dispatched() {
			purges = append(purges, p)
		}
	}
	if err = e.db.NoteMaintenance(ctx, byQueue); err == nil {
		err = e.sweepLogs(ctx)
	}
	for more := true; more && err == nil; {
		more, err = e.db.SweepStep(ctx)
	}
	return purged, unavailable(err)
}

// Retention returns how long the queue keeps a message in each settled state that is purged by age.
// An error has been neither delivered nor dealt with, so the server's default does not apply to it.
func (q *Queue) Retention() map[repository.State]time.Duration {
	own, server := q.queue.Settings.Retention, q.engine.options.Retention
	retention := map[repository.State]time.Duration{
		repository.Processed: cmp.Or(own.Processed, server),
		repository.Filtered:  cmp.Or(own.Filtered, server),
		repository.Shelved:   cmp.Or(own.Shelved, server),
	}
	if own.Errored != 0 {
		retention[repository.Errored] = own.Errored
	}
	return retention
}

// erases reports whether the queue keeps no body of a message in the state.
func (q *Queue) erases(state repository.State) bool {
	return slices.Contains(q.queue.Settings.DeleteBodyOn, string(state))
}

// sweepLogs applies the retentions of the audit log and the event log.
func (e *Engine) sweepLogs(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		more, err = e.db.SweepAuditStep(ctx, time.Now().Add(-e.options.AuditRetention))
	}
	for more := true; more && err == nil; {
		more, err = e.db.SweepEventsStep(ctx, time.Now().Add(-e.options.EventRetention))
	}
	return err
}

// foldCounts keeps the counts cheap to read.
func (e *Engine) foldCounts(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) {
		if err := e.db.FoldCounts(ctx); err != nil {
			e.trouble(err)
		}
	}
}
