package engine

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
)

// A shift is the time for which one version of a channel runs. Whatever uses
// the channel's devices enters it, so that a reload knows when to close them.
type shift struct {
	// open ends when the channel should start nothing new, and work when its devices should give up.
	open, work context.Context
	shut       context.CancelFunc
	interrupt  context.CancelCauseFunc

	mu    sync.Mutex
	users sync.WaitGroup
	// sources are those of the users that run a source or a probe.
	sources sync.WaitGroup
}

func (s *shift) begin(work context.Context) {
	s.open, s.shut = context.WithCancel(context.Background())
	s.work, s.interrupt = context.WithCancelCause(work)
}

// enter reports false if the shift has been retired. Otherwise the caller must leave.
func (s *shift) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return false
	}
	s.users.Add(1)
	return true
}

func (s *shift) leave() { s.users.Done() }

func (s *shift) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shut()
}

// start runs the channel's source and probes, until ctx ends or the channel is retired.
func (c *channel) start(ctx context.Context) {
	run := func(do func(context.Context)) {
		if !c.shift.enter() {
			return
		}
		c.shift.sources.Go(func() {
			defer c.shift.leave()
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(c.shift.open, stop)()
			do(ctx)
		})
	}
	for _, d := range c.devices {
		switch opened := d.opened.(type) {
		case devices.Source:
			run(func(ctx context.Context) { d.runSource(ctx, c.shift.work, opened) })
		case devices.Prober:
			run(func(ctx context.Context) { d.probe(ctx, opened) })
		}
	}
}

// emit is [queue.Queue.Emit] for an operation, which may have found the queue before a reload replaced it.
func (q *Queue) emit(ctx, work context.Context, from queue.Sender, messages []*devices.Message) []devices.Verdict {
	for !q.channel.shift.enter() {
		next := q.engine.loaded().queues[q.queue.ID]
		if next == nil || next == q {
			return refuseAll(messages, refuse(ErrNotFound, "a reload has removed the queue %s", q.queue.Address()))
		}
		q = next
	}
	defer q.channel.shift.leave()
	if edit := q.unconfirmedEdit(); edit != nil && q.queue.Settings.Mode == config.Synchronous {
		return refuseAll(messages, refuse(ErrUnavailable, "the channel is stopped, since %s", edit.reason()))
	}
	return q.queue.Emit(ctx, work, from, messages)
}
