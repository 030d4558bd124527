package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// stalls returns the reasons that nodes have reported for the queue not moving. It reads those of other nodes
// only if they can have work in the queue.
func (q explainer) stalls(ctx context.Context, hasQueued bool) ([]cluster.Stall, error) {
	stalls := q.Loaded.Stalls(time.Now())
	if q.Config().Mode != config.Synchronous && (!hasQueued || q.Loaded.Dispatched()) {
		return stalls, nil
	}
	others, err := cluster.Stalls(ctx, q.db, []record.QueueID{q.ID})
	return append(stalls, others[q.ID]...), err
}

// stallOfAll describes the first stall that blocks every message from the id on. It is empty if there is none.
func (q explainer) stallOfAll(stalls []cluster.Stall, id int64) string {
	for _, s := range stalls {
		if s.From != 0 && s.From <= id {
			return q.stallSentence(s)
		}
	}
	return ""
}

// messageStall describes the stall that blocks a queued message. It is empty if there is none.
func (q explainer) messageStall(ctx context.Context, m *record.Summary) (string, error) {
	stalls, err := q.stalls(ctx, true)
	if err != nil || len(stalls) == 0 {
		return "", err
	}
	ahead, err := q.obstacles(ctx, m)
	if err != nil {
		return "", err
	}
	for _, s := range stalls {
		switch {
		case s.Message == m.ID, s.Message == 0 && s.From <= m.ID:
			return q.stallSentence(s), nil
		case s.Message == ahead.First:
			return fmt.Sprintf("It is behind message %d. %s", s.Message, q.stallSentence(s)), nil
		}
	}
	if reason := q.stallOfAll(stalls, m.ID); reason != "" {
		return "No message has left the queue lately. " + reason, nil
	}
	return "", nil
}

func (q explainer) stallSentence(s cluster.Stall) string {
	if s.Cause == "" {
		return s.Text + "."
	}
	return s.Text + " (" + q.policy.cause(s.Message, s.Cause) + ")."
}
