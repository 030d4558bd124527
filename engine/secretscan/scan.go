package secretscan

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/upgrade"
)

const (
	// scanRetry is the wait before the scan looks again for what is left.
	scanRetry = 2 * time.Second
	// scanAtStart is how long a node scans settled messages before it starts. A small database needs no more.
	scanAtStart = 2 * time.Second
)

// A Scope is the channels that a node has loaded. A reload makes a new one.
type Scope struct {
	Channels []Channel
}

// A Channel is a channel file with its queues.
type Channel struct {
	*config.Channel
	Queues []*queue.Queue
}

// A Scan marks messages as restricted that were stored before that mark existed. A node scans only the
// queues that it has loaded, since it does not know the secrets of the others. Each step is idempotent, so
// several nodes may run it at once.
type Scan struct {
	db   *repository.DB
	done atomic.Bool
	// pass is for the channels that were last covered. The waiting messages of its queues have their marks.
	pass atomic.Pointer[pass]

	mu      sync.Mutex
	covered *Scope
}

// Start marks the old messages that wait, and as many others as it can in a short time.
func Start(ctx context.Context, db *repository.DB, scope *Scope) (*Scan, error) {
	s := &Scan{db: db}
	if err := s.cover(ctx, scope); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, scanAtStart)
	defer cancel()
	_ = s.finish(ctx) // Run does what is left
	return s, nil
}

// cover marks the old messages that wait in the channels' queues. It must succeed before a queue delivers any.
func (s *Scan) cover(ctx context.Context, scope *Scope) error {
	if s.done.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.covered == scope {
		return nil
	}
	unreviewed, err := upgrade.LastUnreviewedIDs(ctx, s.db)
	if err != nil {
		return err
	}
	if len(unreviewed) == 0 {
		s.done.Store(true)
		return nil
	}
	pass, err := newPass(ctx, s.db, scope)
	if err != nil {
		return err
	}
	for id := range pass.queues {
		if unreviewed[id] == 0 || s.covers(id) {
			continue
		}
		if err := pass.begin(ctx, id, unreviewed[id]); err != nil {
			return err
		}
	}
	s.covered = scope
	s.pass.Store(pass)
	return nil
}

// Await covers the channels that a reload may have added. It returns false if ctx ends first.
func (s *Scan) Await(ctx context.Context, current func() *Scope, report func(error)) bool {
	for {
		err := s.cover(ctx, current())
		if err == nil {
			return true
		}
		if ctx.Err() != nil {
			return false
		}
		report(err)
		backoff.Sleep(ctx, scanRetry)
	}
}

func (s *Scan) covers(id record.QueueID) bool {
	pass := s.pass.Load()
	if pass == nil {
		return false
	}
	_, known := pass.queues[id]
	return known
}

// Run marks the remaining old messages, newest first, and returns when no queue has any or when ctx ends.
func (s *Scan) Run(ctx context.Context, report func(error)) {
	for {
		err := s.finish(ctx)
		if s.done.Load() || ctx.Err() != nil {
			return
		}
		if err != nil {
			report(err)
		}
		backoff.Sleep(ctx, scanRetry)
	}
}

func (s *Scan) finish(ctx context.Context) error {
	if s.done.Load() {
		return nil
	}
	done, err := s.pass.Load().finish(ctx)
	if done {
		s.done.Store(true)
	}
	return err
}

// Allows keeps a job waiting until its queue is scanned, since a requeue, a copy or a move passes marks on.
func (s *Scan) Allows(ctx context.Context, job *record.Job) error {
	if s.done.Load() || job.Action == record.Shelve || job.Action == record.Purge {
		return nil
	}
	unreviewed, err := upgrade.LastUnreviewedIDs(ctx, s.db)
	if err != nil {
		return fmt.Errorf("cannot read which messages are still to be checked for secrets: %w", err)
	}
	last := unreviewed[job.QueueID]
	if last == 0 {
		return nil
	}
	if s.covers(job.QueueID) {
		return errs.New(errs.ErrInvalid, "the messages from before the upgrade are still being checked for secrets")
	}
	// The queue is orphaned, and its secrets may never be known. So everything that a device wrote to its messages is marked.
	pass := &pass{db: s.db, partial: true, queues: map[record.QueueID]queuePlan{job.QueueID: {receives: true, writes: true}}}
	for _, state := range []record.State{record.Queued, record.Delayed, ""} {
		if err := pass.scan(ctx, job.QueueID, last, state); err != nil {
			return fmt.Errorf("cannot mark the messages from before the upgrade: %w", err)
		}
	}
	return nil
}
