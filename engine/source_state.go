package engine

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

// sourceState implements [devices.State] for a channel's source.
type sourceState struct {
	engine  *Engine
	channel *channel
}

func (s sourceState) queue() repository.QueueID { return s.channel.queues[0].queue.ID }

func (s sourceState) Load(ctx context.Context) (value string, err error) {
	err = s.engine.persist(ctx, func() (err error) {
		value, err = s.engine.db.SourceState(ctx, s.queue())
		return err
	})
	return value, err
}

func (s sourceState) Save(ctx context.Context, value string) error {
	return s.engine.persist(ctx, func() error { return s.engine.db.SaveSourceState(ctx, s.queue(), value) })
}
