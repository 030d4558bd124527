package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// namedAfter is how long a message must have been running for its queue's reasons to name it.
const namedAfter = 3 * time.Second

// readStalls returns what all nodes report about the queues that are loaded.
func readStalls(ctx context.Context, db *repository.DB, queues []*Queue) (map[record.QueueID][]cluster.Stall, error) {
	ids := make([]record.QueueID, len(queues))
	for i, q := range queues {
		ids[i] = q.ID
	}
	all, err := cluster.Stalls(ctx, db, ids)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		if q.Loaded != nil {
			all[q.ID] = append(q.Loaded.Stalls(time.Now()), all[q.ID]...)
		}
	}
	return all, nil
}

// isRunning reports whether the stalls show that a message is in a lane.
func isRunning(stalls []cluster.Stall, id int64) bool {
	return slices.ContainsFunc(stalls, func(s cluster.Stall) bool { return s.Kind == cluster.SlowCall && s.Message == id })
}

// stallWaits are reported stalls, by where they belong among the reasons that stored messages show.
type stallWaits struct{ before, after Waits }

// add describes a stall. prefix is a sentence to put before it, or empty.
func (w *stallWaits) add(p policy, s cluster.Stall, prefix string) {
	c := Cause{Kind: Stalled, Text: s.Text + ".", forRoom: s.ForRoom}
	if s.Cause != "" {
		c.Text = s.Text + inBrackets(p.cause(s.Message, s.Cause)) + "."
	}
	c.Text = joinSentences(prefix, c.Text)
	comesFirst := false
	switch s.Kind {
	case cluster.SlowCall:
		c.Kind = SlowCall
		c.Harmless = s.From == 0 && time.Since(s.Since) < health.HungAfter
		comesFirst = s.Device != "" && !c.Harmless
	case cluster.Planned:
		c.Kind = Scheduled
		c.Harmless = true
	case cluster.Secondary:
	default:
		comesFirst = true
	}
	if comesFirst {
		w.before = append(w.before, c)
	} else {
		w.after = append(w.after, c)
	}
}

// queueStalls describes the stalls of a queue. head is the position of its first queued message, or 0. blocked says
// that some of its messages wait for another reason. Of the slow messages it names only the oldest.
func (q explainer) queueStalls(stalls []cluster.Stall, head int64, blocked bool) (waits stallWaits) {
	seen := map[string]bool{}
	for _, s := range stalls {
		name := s.Text
		applies := blocked || s.From <= max(head, 1)
		if s.Kind == cluster.SlowCall {
			name = string(s.Kind)
			hasLeft := s.Message != 0 && (head == 0 || s.Message < head)
			applies = !hasLeft && time.Since(s.Since) >= namedAfter
		}
		if applies && !seen[name] {
			seen[name] = true
			waits.add(q.policy, s, "")
		}
	}
	return waits
}

// messageStalls describes the stalls that affect a queued message. first is the message that it is behind, or its own id.
// namesFirst says that another reason already names that message.
func (q explainer) messageStalls(stalls []cluster.Stall, id, first int64, namesFirst bool) (waits stallWaits) {
	for _, s := range stalls {
		switch {
		case s.Message == id, s.Message == 0 && s.From != 0 && s.From <= id, s.Message == first && namesFirst:
			waits.add(q.policy, s, "")
		case s.Message == first:
			waits.add(q.policy, s, behindSentence(first))
		case s.From != 0 && s.From <= id:
			waits.add(q.policy, s, "No message has left the queue lately.")
		}
	}
	return waits
}
