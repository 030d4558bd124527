package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

var errHalted = errors.New("the source is paused, or its channel is stopped")

// StopChannel stops a channel on every node, until [Engine.StartChannel]. Its
// source stops, and its queues finish what is in flight and start no more. They
// still take what is handed over or sent to them.
func (e *Engine) StopChannel(ctx context.Context, name, by, reason string) error {
	err := e.halt(ctx, name, repository.WholeChannel, by, reason)
	return announce(e.options.Log, err, "the channel was stopped", "channel.stopped", "channel", name, "by", by, "note", reason)
}

// StartChannel ends a channel's stop. The pauses of its source, queues and keys stay.
// If an edit keeps the channel stopped, it only confirms that edit, and an operator's stop stays too.
func (e *Engine) StartChannel(ctx context.Context, name string) error {
	if c := e.loaded().channel(name); c != nil {
		if edit := c.unconfirmed.Load(); edit != nil {
			return e.confirmEdit(ctx, c, edit)
		}
	}
	return announce(e.options.Log, e.endHalt(ctx, name, repository.WholeChannel), "the channel was started", "channel.started", "channel", name)
}

// PauseSource stops a channel's source on every node, until [Engine.ResumeSource].
// A source that answers callers refuses them meanwhile. The queues work on.
func (e *Engine) PauseSource(ctx context.Context, channel, by, reason string) error {
	err := e.halt(ctx, channel, repository.Source, by, reason)
	return announce(e.options.Log, err, "the source was paused", "source.paused", "channel", channel, "by", by, "note", reason)
}

// ResumeSource ends the pause of a channel's source.
func (e *Engine) ResumeSource(ctx context.Context, channel string) error {
	return announce(e.options.Log, e.endHalt(ctx, channel, repository.Source), "the source was resumed", "source.resumed", "channel", channel)
}

func (e *Engine) halt(ctx context.Context, name string, part repository.Part, by, reason string) error {
	if err := checkNote(reason); err != nil {
		return err
	}
	return e.changeHalt(ctx, name, part, func(id string) (map[repository.QueueID]int64, error) { return e.db.Halt(ctx, id, part, by, reason) })
}

func (e *Engine) endHalt(ctx context.Context, name string, part repository.Part) error {
	return e.changeHalt(ctx, name, part, func(id string) (map[repository.QueueID]int64, error) { return e.db.EndHalt(ctx, id, part) })
}

func (e *Engine) changeHalt(ctx context.Context, name string, part repository.Part, change func(id string) (map[repository.QueueID]int64, error)) error {
	c, err := e.channel(name)
	switch {
	case err != nil:
		return err
	case part == repository.Source && c.devices[0].Kind.Role != devices.RoleSource:
		return refuse(ErrNotFound, "the channel %s has no source; pause its queue, or stop the channel", name)
	}
	revisions, err := change(c.id)
	if err != nil {
		return unavailable(err)
	}
	for _, q := range c.queues {
		q.queue.Notice(revisions[q.queue.ID])
	}
	return unavailable(e.readHalts(ctx))
}

// watchHalts keeps this node's sources in step with what any node has halted or confirmed.
func (e *Engine) watchHalts(ctx context.Context) {
	var unconfirmed sync.WaitGroup
	defer unconfirmed.Wait()
	unconfirmed.Go(func() { e.watchUnconfirmed(ctx) })
	poll := time.NewTicker(beatEvery)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.haltHint:
		case <-poll.C:
		}
		if err := e.readHalts(ctx); err != nil {
			e.trouble(err)
		}
	}
}

func (e *Engine) hintHalts() { wake.Nudge(e.haltHint) }

// readHalts makes one read at a time, so that an older answer never follows a newer.
func (e *Engine) readHalts(ctx context.Context) error {
	e.readingHalts.Lock()
	defer e.readingHalts.Unlock()
	return e.setValves(ctx, e.loaded().channels)
}

func (e *Engine) setValves(ctx context.Context, channels []*channel) error {
	halted, err := e.db.Halted(ctx)
	if err != nil {
		return err
	}
	for _, c := range channels {
		c.valve.set(slices.Contains(halted, c.id) || c.unconfirmed.Load() != nil)
	}
	return nil
}
