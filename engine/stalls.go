package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// reportStalls tells the other nodes, once a second, what keeps queues from moving on this one.
func (e *Engine) reportStalls(ctx context.Context) {
	reported := false
	for backoff.Sleep(ctx, time.Second) {
		all := map[repository.QueueID][]repository.Stall{}
		for id, q := range e.loaded().queues {
			if stalls := q.queue.Stalls(time.Now()); stalls != nil {
				all[id] = stalls
			}
		}
		if len(all) == 0 && !reported {
			continue
		}
		// A report that fails is not an outage of its own: the queues say what the database does to them.
		err := e.db.ReportStalls(ctx, all)
		reported = len(all) > 0 || err != nil
	}
}

// stalls returns what the nodes know to keep the queue from moving. The others are asked only if they can have work in it.
func (q *Queue) stalls(ctx context.Context, hasQueued bool) ([]repository.Stall, error) {
	stalls := q.queue.Stalls(time.Now())
	if q.queue.Settings.Mode != config.Synchronous && (!hasQueued || q.queue.Dispatched()) {
		return stalls, nil
	}
	others, err := q.engine.db.Stalls(ctx, []repository.QueueID{q.queue.ID})
	return append(stalls, others[q.queue.ID]...), err
}

// stallOfAll returns the first stall that all messages from an id on wait for, as a sentence.
func stallOfAll(ctx context.Context, stalls []repository.Stall, id int64) string {
	for _, s := range stalls {
		if s.From != 0 && s.From <= id {
			return stallSentence(ctx, s)
		}
	}
	return ""
}

// messageStall says what a queued message waits for, of all that is not stored with it.
func (q *Queue) messageStall(ctx context.Context, m *repository.Summary) (string, error) {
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
			return stallSentence(ctx, s), nil
		case s.Message == ahead.First:
			return fmt.Sprintf("It is behind message %d. %s", s.Message, stallSentence(ctx, s)), nil
		}
	}
	if reason := stallOfAll(ctx, stalls, m.ID); reason != "" {
		return "No message has left the queue lately. " + reason, nil
	}
	return "", nil
}

func stallSentence(ctx context.Context, s repository.Stall) string {
	switch {
	case s.Cause == "":
		return s.Text + "."
	case veiled(ctx):
		return s.Text + " (" + hidden + ")."
	}
	return s.Text + " (" + s.Cause + ")."
}
