package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// reviewRetry is the wait before the review looks again for what is left.
	reviewRetry = 2 * time.Second
	// reviewAtStart is how long a node reviews settled messages before it starts. A small database needs no more.
	reviewAtStart = 2 * time.Second
)

// A review gives the restricted mark to messages that were stored before there was one.
// A node reviews only the queues that it has loaded, since it does not know the secrets of
// the others. Each step is idempotent, so several nodes may run it at once.
type review struct {
	db   *repository.DB
	done atomic.Bool
	// pass is for the channels that were last covered. The waiting messages of its queues have their marks.
	pass atomic.Pointer[reviewPass]

	mu      sync.Mutex
	covered *loadout
}

func startReview(ctx context.Context, db *repository.DB, l *loadout) (*review, error) {
	r := &review{db: db}
	if err := r.cover(ctx, l); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, reviewAtStart)
	defer cancel()
	_ = r.finish(ctx) // run does what is left
	return r, nil
}

// cover marks the old messages that wait in the channels' queues. It must succeed before a queue delivers any.
func (r *review) cover(ctx context.Context, l *loadout) error {
	if r.done.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.covered == l {
		return nil
	}
	unreviewed, err := r.db.Unreviewed(ctx)
	if err != nil {
		return err
	}
	if len(unreviewed) == 0 {
		r.done.Store(true)
		return nil
	}
	pass, err := newReviewPass(ctx, r.db, l)
	if err != nil {
		return err
	}
	for id := range pass.queues {
		if unreviewed[id] == 0 || r.covers(id) {
			continue
		}
		if err := pass.begin(ctx, id, unreviewed[id]); err != nil {
			return err
		}
	}
	r.covered = l
	r.pass.Store(pass)
	return nil
}

// awaitReview covers the channels that a reload may have added. It returns false if ctx ends first.
func (e *Engine) awaitReview(ctx context.Context) bool {
	for {
		err := e.review.cover(ctx, e.loaded())
		if err == nil {
			return true
		}
		if ctx.Err() != nil {
			return false
		}
		e.trouble(err)
		backoff.Sleep(ctx, reviewRetry)
	}
}

func (r *review) covers(id repository.QueueID) bool {
	pass := r.pass.Load()
	if pass == nil {
		return false
	}
	_, known := pass.queues[id]
	return known
}

// run marks the remaining old messages, newest first, and returns when no queue has any or when ctx ends.
func (r *review) run(ctx context.Context, trouble func(error)) {
	for {
		err := r.finish(ctx)
		if r.done.Load() || ctx.Err() != nil {
			return
		}
		if err != nil {
			trouble(err)
		}
		backoff.Sleep(ctx, reviewRetry)
	}
}

func (r *review) finish(ctx context.Context) error {
	if r.done.Load() {
		return nil
	}
	done, err := r.pass.Load().finish(ctx)
	if done {
		r.done.Store(true)
	}
	return err
}

// allows keeps a job waiting until its queue is reviewed, since a requeue, a copy or a move passes marks on.
func (r *review) allows(ctx context.Context, job *repository.Job) error {
	if r.done.Load() || job.Action == repository.Shelve || job.Action == repository.Purge {
		return nil
	}
	unreviewed, err := r.db.Unreviewed(ctx)
	if err != nil {
		return fmt.Errorf("cannot read which messages are still to be checked for secrets: %w", err)
	}
	last := unreviewed[job.QueueID]
	if last == 0 {
		return nil
	}
	if r.covers(job.QueueID) {
		return refuse(ErrInvalid, "the messages from before the upgrade are still being checked for secrets")
	}
	// No file may ever have this queue again, so whatever a device wrote to its messages is marked.
	pass := &reviewPass{db: r.db, partial: true, queues: map[repository.QueueID]queueReview{job.QueueID: {receives: true, writes: true}}}
	for _, state := range []repository.State{repository.Queued, repository.Delayed, ""} {
		if err := pass.scan(ctx, job.QueueID, last, state); err != nil {
			return fmt.Errorf("cannot mark the messages from before the upgrade: %w", err)
		}
	}
	return nil
}
