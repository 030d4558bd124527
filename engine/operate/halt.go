package operate

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// StopChannel stops a channel on every node, until [Operator.StartChannel]. Its
// source stops, and its queues finish what is in flight and start no more. They
// still take what is handed over or sent to them.
func (o *Operator) StopChannel(ctx context.Context, name, by, reason string) error {
	changed, err := o.halt(ctx, name, cluster.WholeChannel, by, reason)
	if !changed && err == nil {
		audit.From(ctx).Unchanged("the channel was already stopped")
		return nil
	}
	return logSuccess(o.engine.Options().Log, err, "the channel was stopped", "channel.stopped", "channel", name, "by", by, "note", reason)
}

// StartChannel ends a channel's stop. The pauses of its source, queues and keys stay.
// If an edit keeps the channel stopped, it only confirms that edit, and an operator's stop stays too.
func (o *Operator) StartChannel(ctx context.Context, name string) error {
	if c, err := o.engine.Snapshot().Channel(name); err == nil {
		if edit := c.Unconfirmed(); edit != nil {
			return o.engine.ConfirmEdit(ctx, c, edit)
		}
	}
	changed, err := o.endHalt(ctx, name, cluster.WholeChannel)
	if !changed && err == nil {
		audit.From(ctx).Unchanged("the channel was not stopped")
		return nil
	}
	return logSuccess(o.engine.Options().Log, err, "the channel was started", "channel.started", "channel", name)
}

// PauseSource stops a channel's source on every node, until [Operator.ResumeSource].
// A source that answers callers refuses them meanwhile. The queues keep running.
func (o *Operator) PauseSource(ctx context.Context, channel, by, reason string) error {
	changed, err := o.halt(ctx, channel, cluster.Source, by, reason)
	if !changed && err == nil {
		audit.From(ctx).Unchanged("the source was already paused")
		return nil
	}
	return logSuccess(o.engine.Options().Log, err, "the source was paused", "source.paused", "channel", channel, "by", by, "note", reason)
}

// ResumeSource ends the pause of a channel's source.
func (o *Operator) ResumeSource(ctx context.Context, channel string) error {
	changed, err := o.endHalt(ctx, channel, cluster.Source)
	if !changed && err == nil {
		audit.From(ctx).Unchanged("the source was not paused")
		return nil
	}
	return logSuccess(o.engine.Options().Log, err, "the source was resumed", "source.resumed", "channel", channel)
}

func (o *Operator) halt(ctx context.Context, name string, part cluster.Part, by, reason string) (changed bool, err error) {
	if err := checkNote(reason); err != nil {
		return false, err
	}
	return o.changeHalt(ctx, name, part, func(id string) (map[record.QueueID]int64, error) {
		return cluster.Halt(ctx, o.db, id, part, by, reason)
	})
}

func (o *Operator) endHalt(ctx context.Context, name string, part cluster.Part) (changed bool, err error) {
	return o.changeHalt(ctx, name, part, func(id string) (map[record.QueueID]int64, error) {
		return cluster.EndHalt(ctx, o.db, id, part)
	})
}

// A haltChange stores a change for the channel with an ID, and returns the new revisions of its queues.
type haltChange func(channelID string) (map[record.QueueID]int64, error)

// changeHalt stores a change, and applies it on this node at once.
func (o *Operator) changeHalt(ctx context.Context, name string, part cluster.Part, change haltChange) (changed bool, err error) {
	c, err := o.engine.Snapshot().Channel(name)
	switch {
	case err != nil:
		return false, err
	case part == cluster.Source && c.OpenDevices[0].Kind.Role != devices.RoleSource:
		return false, errs.New(errs.ErrNotFound, "the channel %s has no source; pause its queue, or stop the channel", name)
	}
	revisions, err := change(c.ID)
	if err != nil {
		return false, errs.Database(err)
	}
	for _, q := range c.Queues {
		q.NoteRevision(revisions[q.ID])
	}
	return len(revisions) > 0, errs.Database(o.engine.ReadHalts(ctx))
}
