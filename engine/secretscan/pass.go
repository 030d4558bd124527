package secretscan

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/upgrade"
)

// A pass marks old messages by what one set of channels says of them.
type pass struct {
	db *repository.DB
	// secrets are those of all channels, since a branch or a copy carries a message from one to another.
	secrets *redact.Redactor
	queues  map[record.QueueID]queuePlan
	// suspects are the queues whose messages may contain a secret in any encoding, and clean are the rest.
	suspects, clean []record.QueueID
	// partial says that the database has other queues too, whose secrets are unknown.
	partial bool
}

func newPass(ctx context.Context, db *repository.DB, scope *Scope) (*pass, error) {
	p := &pass{db: db, queues: planScan(scope)}
	for _, c := range scope.Channels {
		p.secrets = redact.Join(p.secrets, c.Redactor)
	}
	for id, plan := range p.queues {
		if plan.suspect() {
			p.suspects = append(p.suspects, id)
		} else {
			p.clean = append(p.clean, id)
		}
	}
	stored, err := upgrade.CountQueues(ctx, db)
	p.partial = stored > len(p.queues)
	return p, err
}

// begin marks a queue's old messages that wait, since they pass their marks on as soon as they move.
func (p *pass) begin(ctx context.Context, id record.QueueID, last int64) error {
	if p.secrets == nil && len(p.suspects) == 0 && !p.partial {
		return upgrade.MarkReviewed(ctx, p.db, id, 0)
	}
	if plan := p.queues[id]; plan.suspect() || plan.quotes {
		if err := upgrade.RestrictOutages(ctx, p.db, plan.channel); err != nil {
			return err
		}
	}
	if err := p.scan(ctx, id, last, record.Queued); err != nil {
		return err
	}
	return p.scan(ctx, id, last, record.Delayed)
}

// finish marks the remaining old messages of the pass's queues, and reports whether no queue at all has any left.
func (p *pass) finish(ctx context.Context) (done bool, err error) {
	unreviewed, err := upgrade.LastUnreviewedIDs(ctx, p.db)
	if err != nil {
		return false, err
	}
	done = true
	for id, last := range unreviewed {
		if _, known := p.queues[id]; !known {
			done = false
			continue
		}
		if err := p.scan(ctx, id, last, ""); err != nil {
			return false, err
		}
	}
	return done, nil
}

// scan marks a queue's messages in a state, from the id last down. A scan of all states records its progress.
func (p *pass) scan(ctx context.Context, id record.QueueID, last int64, state record.State) error {
	for last > 0 {
		messages, err := upgrade.ReadUnreviewed(ctx, p.db, upgrade.ReviewScan{
			Queue: id, Last: last, State: state, HasPreQueueDevices: !p.queues[id].noPreQueueDevices,
			Clean: p.clean, Suspects: p.suspects, Partial: p.partial,
		})
		if err != nil {
			return err
		}
		complete, err := p.mark(ctx, id, messages, state.Waits())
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
			if err := upgrade.MarkReviewed(ctx, p.db, id, last); err != nil {
				return err
			}
		}
	}
	return nil
}

// mark restricts the messages that may contain a secret, and their steps. It returns false if one has changed
// since it was read. It rewrites a waiting message only if atStart is set, since later its queue may have it in
// memory.
func (p *pass) mark(ctx context.Context, id record.QueueID, messages []upgrade.UnreviewedMessage, atStart bool) (complete bool, err error) {
	plan := p.queues[id]
	var received, final []int64
	var rewrites []upgrade.Rewrite
	for i := range messages {
		m := &messages[i]
		switch {
		case m.ThroughDevice && (plan.receives || m.FromSuspect || p.containsSecret(m.Body, m.Meta)):
			received = append(received, m.ID)
		case m.Changed() && (plan.writes || p.containsSecret(m.FinalBody, m.FinalMeta)):
			final = append(final, m.ID)
		case !plan.writes && !plan.quotes && !p.quotesSecret(m):
			continue
		}
		if m.State.Waits() && !atStart {
			continue
		}
		history, reason := record.Restrict(m.History, m.Reason, lastStep(m))
		if history != m.History || reason != m.Reason {
			rewrites = append(rewrites, upgrade.Rewrite{Original: m, Reason: reason, History: history})
		}
	}
	if err := upgrade.Restrict(ctx, p.db, id, received, final); err != nil {
		return false, err
	}
	return upgrade.RewriteText(ctx, p.db, id, rewrites)
}

// lastStep is the step that keeps a message's reason where its history does not.
func lastStep(m *upgrade.UnreviewedMessage) record.Step {
	outcome := devices.Failed
	switch m.State {
	case record.Processed:
		outcome = devices.Passed
	case record.Filtered:
		outcome = devices.Filtered
	case record.Delayed:
		outcome = devices.Delayed
	case record.Queued:
		outcome = devices.Cancelled
	}
	return record.Step{Device: m.Device, Outcome: string(outcome), At: record.At(m.At)}
}

// quotesSecret reports whether a message's reason or steps contain a secret in a form that was not masked.
func (p *pass) quotesSecret(m *upgrade.UnreviewedMessage) bool {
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
	return p.secrets.ContainsSecret(texts...)
}

func (p *pass) containsSecret(body []byte, meta string) bool {
	if meta == "" {
		return p.secrets.ContainsSecret(body)
	}
	return p.secrets.ContainsSecret(stage.Content(body, record.DecodeMeta(meta))...)
}
