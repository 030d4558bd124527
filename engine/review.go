package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// reviewRetry is the wait after the database has failed a step of the review.
const reviewRetry = 2 * time.Second

// reviewAtStart is how long a node reviews settled messages before it starts. A small database needs no more.
const reviewAtStart = 2 * time.Second

// A review gives the restricted mark to messages that were stored before there
// was one. Each step is idempotent, so several nodes may run it at once.
type review struct {
	db *repository.DB
	// secrets are those of all channels, since a branch or a copy carries a message from one to another.
	secrets *redact.Redactor
	queues  map[repository.QueueID]queueReview
	// suspects are the queues whose messages may hold a secret in any encoding.
	suspects []repository.QueueID
	done     atomic.Bool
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
	quoting := map[string]bool{}
	for id, plan := range r.queues {
		if plan.suspect() {
			r.suspects = append(r.suspects, id)
		}
		if unreviewed[id] > 0 && (plan.suspect() || plan.quotes) {
			quoting[plan.channel] = true
		}
	}
	for channel := range quoting {
		if err := db.RestrictOutages(ctx, channel); err != nil {
			return nil, err
		}
	}
	if r.secrets == nil && len(r.suspects) == 0 {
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
	// What is left after this, or fails in it, is for run.
	ctx, cancel := context.WithTimeout(ctx, reviewAtStart)
	defer cancel()
	r.done.Store(r.finish(ctx) == nil)
	return r, nil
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
	for last > 0 {
		messages, err := r.db.ReadWritten(ctx, repository.ReviewScan{
			Queue: id, Last: last, State: state, DevicesAhead: !r.queues[id].noneAhead, Suspects: r.suspects,
		})
		if err != nil {
			return err
		}
		complete, err := r.mark(ctx, id, messages, state.Waits())
		if err != nil {
			return err
		}
		if !complete {
			continue // a message has changed, so read these again
		}
		last = 0
		if len(messages) > 0 {
			last = messages[len(messages)-1].ID - 1
		}
		if state == "" {
			if err := r.db.Reviewed(ctx, id, last); err != nil {
				return err
			}
		}
	}
	return nil
}

// mark restricts those of the messages that may hold a secret, and their steps. It reports whether
// all were as they had been read. Only atStart may it rewrite a waiting message, which a queue later holds in memory.
func (r *review) mark(ctx context.Context, id repository.QueueID, messages []repository.Written, atStart bool) (complete bool, err error) {
	plan := r.queues[id]
	var received, final []int64
	var rewrites []repository.Rewrite
	for i := range messages {
		m := &messages[i]
		changed := m.FinalBody != nil || m.FinalMeta != ""
		switch {
		case m.Received && (plan.receives || m.FromSuspect || r.holdsSecret(m.Body, m.Meta)):
			received = append(received, m.ID)
		case changed && (plan.writes || r.holdsSecret(m.FinalBody, m.FinalMeta)):
			final = append(final, m.ID)
		case !plan.writes && !plan.quotes && !r.quotesSecret(m):
			continue
		}
		if m.State.Waits() && !atStart {
			continue
		}
		history, reason := record.Restrict(m.History, m.Reason, lastStep(m))
		if history != m.History || reason != m.Reason {
			rewrites = append(rewrites, repository.Rewrite{Was: m, Reason: reason, History: history})
		}
	}
	if err := r.db.Restrict(ctx, id, received, final); err != nil {
		return false, err
	}
	return r.db.RewriteText(ctx, id, rewrites)
}

// lastStep is the step that keeps a message's reason where its history does not.
func lastStep(m *repository.Written) record.Step {
	outcome := devices.Failed
	switch m.State {
	case repository.Processed:
		outcome = devices.Passed
	case repository.Filtered:
		outcome = devices.Filtered
	case repository.Delayed:
		outcome = devices.Delayed
	case repository.Queued:
		outcome = devices.Cancelled
	}
	return record.Step{Device: m.Device, Outcome: string(outcome), At: record.At(m.At)}
}

// quotesSecret reports whether a message's reason or steps hold a secret in a form that was not masked.
func (r *review) quotesSecret(m *repository.Written) bool {
	texts := [][]byte{[]byte(m.Reason)}
	for _, step := range record.Steps(m.History) {
		texts = append(texts, []byte(step.Reason))
		for _, line := range step.Log {
			texts = append(texts, []byte(line.Text))
		}
		if x := step.Exchange; x != nil {
			texts = append(texts, []byte(x.Request), []byte(x.Status), []byte(x.Reply))
		}
	}
	return r.secrets.Holds(texts...)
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
