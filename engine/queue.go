package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// A Queue is a queue of a channel that this node runs.
type Queue struct {
	*queue.Queue
	Channel *Channel
	// Name is as in the channel file.
	Name string

	engine *Engine
	// results has the errors that the queue has made itself, and not one of its devices.
	results *health.Recorder
}

// Submit is [queue.Queue.Emit] for a caller other than the channel's source.
// If a reload has replaced the queue since the caller found it, the messages go to the new version.
func (q *Queue) Submit(ctx, workCtx context.Context, from queue.Caller, messages []*devices.Message) []devices.Verdict {
	for !q.Channel.lifecycle.enter() {
		next := q.engine.Snapshot().Queues[q.ID]
		if next == nil || next == q {
			return queue.RejectAll(messages, errs.New(errs.ErrNotFound, "a reload has removed the queue %s", q.Address()))
		}
		q = next
	}
	defer q.Channel.lifecycle.leave()
	if edit := q.Channel.Unconfirmed(); edit != nil && q.Settings.Mode == config.Synchronous {
		return queue.RejectAll(messages, errs.New(errs.ErrUnavailable, "the channel is stopped, since %s", edit.Reason()))
	}
	nodeWork := q.Channel.lifecycle.workCtx
	return q.Emit(stage.WithSender(ctx, nodeWork), stage.WithSender(workCtx, nodeWork), from, messages)
}

// Retention returns how long the queue keeps a message in each settled state that is purged by age. An errored
// message still needs an operator, so the server's default does not apply to it.
func (q *Queue) Retention() map[record.State]time.Duration {
	own, server := q.Settings.Retention, q.engine.options.Retention
	retention := map[record.State]time.Duration{
		record.Processed: cmp.Or(own.Processed, server),
		record.Filtered:  cmp.Or(own.Filtered, server),
		record.Shelved:   cmp.Or(own.Shelved, server),
	}
	if own.Errored != 0 {
		retention[record.Errored] = own.Errored
	}
	return retention
}
