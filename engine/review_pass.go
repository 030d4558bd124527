package engine

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// A reviewPass marks old messages by what one set of channels says of them.
type reviewPass struct {
	db *repository.DB
	// secrets are those of all channels, since a branch or a copy carries a message from one to another.
	secrets *redact.Redactor
	queues  map[repository.QueueID]queueReview
	// suspects are the queues whose messages may hold a secret in any encoding, and clean are the rest.
	suspects, clean []repository.QueueID
	// partial says that the database has other queues too, whose secrets are unknown.
	partial bool
}

func newReviewPass(ctx context.Context, db *repository.DB, l *loadout) (*reviewPass, error) {
	r := &reviewPass{db: db, queues: planReview(l)}
	for _, c := range l.channels {
		r.secrets = redact.Join(r.secrets, c.Redactor)
	}
	for id, plan := range r.queues {
		if plan.suspect() {
			r.suspects = append(r.suspects, id)
		} else {
			r.clean = append(r.clean, id)
		}
	}
	stored, err := db.CountQueues(ctx)
	r.partial = stored > len(r.queues)
	return r, err
}

// begin marks a queue's old messages that wait, since they pass their marks on as soon as they move.
func (r *reviewPass) begin(ctx context.Context, id repository.QueueID, last int64) error {
	if r.secrets == nil && len(r.suspects) == 0 && !r.partial {
		return r.db.Reviewed(ctx, id, 0)
	}
	if plan := r.queues[id]; plan.suspect() || plan.quotes {
		if err := r.db.RestrictOutages(ctx, plan.channel); err != nil {
			return err
		}
	}
	if err := r.scan(ctx, id, last, repository.Queued); err != nil {
		return err
	}
	return r.scan(ctx, id, last, repository.Delayed)
}

// finish marks the remaining old messages of the pass's queues, and reports whether no queue at all has any left.
func (r *reviewPass) finish(ctx context.Context) (done bool, err error) {
	unreviewed, err := r.db.Unreviewed(ctx)
	if err != nil {
		return false, err
	}
	done = true
	for id, last := range unreviewed {
		if _, known := r.queues[id]; !known {
			done = false
			continue
		}
		if err := r.scan(ctx, id, last, ""); err != nil {
			return false, err
		}
	}
	return done, nil
}

// scan marks a queue's messages in a state, from the id last down. A scan of all states records its progress.
func (r *reviewPass) scan(ctx context.Context, id repository.QueueID, last int64, state repository.State) error {
	for last > 0 {
		messages, err := r.db.ReadWritten(ctx, repository.ReviewScan{
			Queue: id, Last: last, State: state, DevicesAhead: !r.queues[id].noneAhead,
			Clean: r.clean, Suspects: r.suspects, Partial: r.partial,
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
func (r *reviewPass) mark(ctx context.Context, id repository.QueueID, messages []repository.Written, atStart bool) (complete bool, err error) {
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
func (r *reviewPass) quotesSecret(m *repository.Written) bool {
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

func (r *reviewPass) holdsSecret(body []byte, meta string) bool {
	if meta == "" {
		return r.secrets.Holds(body)
	}
	return r.secrets.Holds(stage.Content(body, record.DecodeMeta(meta))...)
}
