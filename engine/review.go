package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// reviewRetry is the wait after the database has failed a step of the review.
const reviewRetry = 2 * time.Second

// A review gives the restricted mark to messages that were stored before there
// was one. Each step is idempotent, so several nodes may run it at once.
type review struct {
	db *repository.DB
	// secrets are those of all channels, since a branch or a copy carries a message from one to another.
	secrets *redact.Redactor
	queues  map[repository.QueueID]queueReview
	done    atomic.Bool
}

// queueReview is what the channel files say of a queue's old messages.
type queueReview struct {
	// noneAhead says that no device stands ahead of the queue.
	noneAhead bool
	// receives says that a device which may write a secret leads to the queue, and writes that its stage has one.
	receives, writes bool
}

// startReview marks the old messages that wait, since they pass their marks on as soon as they move.
func startReview(ctx context.Context, db *repository.DB, l *loadout) (*review, error) {
	r := &review{db: db}
	unreviewed, err := db.Unreviewed(ctx)
	if err != nil || len(unreviewed) == 0 {
		r.done.Store(err == nil)
		return r, err
	}
	for _, c := range l.channels {
		r.secrets = redact.Join(r.secrets, c.Redactor)
	}
	r.queues = planReview(l)
	if r.secrets == nil {
		for id := range unreviewed {
			if err := db.Reviewed(ctx, id, 0); err != nil {
				return nil, err
			}
		}
		r.done.Store(true)
		return r, nil
	}
	for id, last := range unreviewed {
		for _, state := range []repository.State{repository.Queued, repository.Delayed} {
			if err := r.scan(ctx, id, last, state); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

func planReview(l *loadout) map[repository.QueueID]queueReview {
	byAddress, writers := map[string]*queue.Queue{}, map[string]bool{}
	for _, c := range l.channels {
		for _, q := range c.queues {
			address := q.queue.Address()
			byAddress[address] = q.queue
			writers[address] = slices.ContainsFunc(q.queue.Stage.Devices, func(d stage.Device) bool {
				place := slices.IndexFunc(c.Devices, func(link config.Device) bool { return link.Name == d.Name })
				return mayWriteSecret(c.Devices[place])
			})
		}
	}
	plan := map[repository.QueueID]queueReview{}
	for address, q := range byAddress {
		p := queueReview{noneAhead: q.Stage.Ahead == 0, writes: writers[address]}
		for from, writes := range writers {
			leadsHere := func(next string) bool { return reaches(byAddress, next, address, map[string]bool{}) }
			p.receives = p.receives || writes && slices.ContainsFunc(byAddress[from].Stage.Targets(), leadsHere)
		}
		plan[q.ID] = p
	}
	return plan
}

// mayWriteSecret reports whether a device could put a secret into a message, in any encoding.
func mayWriteSecret(d config.Device) bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	return d.UsesSecret && d.Kind.Role == devices.RoleProcessor && d.Branch == nil && d.Type != "filter" && d.Type != "log"
}

// run marks the remaining old messages, newest first, and returns when it has or when ctx ends.
func (r *review) run(ctx context.Context, trouble func(error)) {
	for !r.done.Load() {
		err := r.finish(ctx)
		if err == nil {
			r.done.Store(true)
			return
		}
		if ctx.Err() != nil {
			return
		}
		trouble(err)
		backoff.Sleep(ctx, reviewRetry)
	}
}

func (r *review) finish(ctx context.Context) error {
	unreviewed, err := r.db.Unreviewed(ctx)
	if err != nil {
		return err
	}
	for id, last := range unreviewed {
		if err := r.scan(ctx, id, last, ""); err != nil {
			return err
		}
	}
	return nil
}

// scan marks a queue's messages in a state, from the id last down. A scan of all states records its progress.
func (r *review) scan(ctx context.Context, id repository.QueueID, last int64, state repository.State) error {
	plan := r.queues[id]
	for last > 0 {
		messages, err := r.db.ReadWritten(ctx, repository.ReviewScan{Queue: id, Last: last, State: state, DevicesAhead: !plan.noneAhead})
		if err != nil {
			return err
		}
		last = 0
		var received, final []int64
		for _, m := range messages {
			last = m.ID - 1
			changed := m.FinalBody != nil || m.FinalMeta != ""
			if m.Received && (plan.receives || r.holdsSecret(m.Body, m.Meta)) {
				received = append(received, m.ID)
			} else if changed && (plan.writes || r.holdsSecret(m.FinalBody, m.FinalMeta)) {
				final = append(final, m.ID)
			}
		}
		if err := r.db.Restrict(ctx, id, received, final); err != nil {
			return err
		}
		if state == "" {
			if err := r.db.Reviewed(ctx, id, last); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *review) holdsSecret(body []byte, meta string) bool {
	if meta == "" {
		return r.secrets.Holds(body)
	}
	return r.secrets.Holds(stage.Content(body, record.DecodeMeta(meta))...)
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
	if unreviewed[job.QueueID] > 0 {
		return refuse(ErrInvalid, "the messages from before the upgrade are still being checked for secrets")
	}
	return nil
}
