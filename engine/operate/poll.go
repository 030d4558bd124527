package operate

import (
	"context"
	"errors"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

// maxCursor limits the length of a cursor that an operator gives.
const maxCursor = 8192

// PollNow asks a channel's source to poll at once. The node that runs it begins within about a second.
func (o *Operator) PollNow(ctx context.Context, channel string) error {
	c, err := o.pollingChannel(channel)
	if err != nil {
		return err
	}
	first, err := o.Queue(channel, c.Queues[0].Name)
	if err != nil {
		return err
	}
	status, err := first.Unaudited().Status(ctx)
	if err != nil {
		return err
	}
	if status.StopsSource() {
		return errs.New(errs.ErrConflict, "the source of %s is paused or stopped, so it cannot poll", channel)
	}
	isNew, err := devicestate.RequestPoll(ctx, o.db, c.Queues[0].ID)
	if !isNew {
		return unchanged(ctx, err, "a poll had already been requested")
	}
	return errs.Database(err)
}

// ResetCursor moves the cursor of a channel's source, which goes on from there at its next poll.
// It returns the old cursor and the new one, without secrets.
func (o *Operator) ResetCursor(ctx context.Context, channel, by string, reset devices.CursorReset) (was, now string, err error) {
	c, err := o.pollingChannel(channel)
	if err != nil {
		return "", "", err
	}
	keeper, ok := c.Poller().(devices.CursorKeeper)
	if !ok {
		return "", "", errs.New(errs.ErrNotFound, "the source of %s keeps no cursor", channel)
	}
	reset.Cursor = strings.TrimSpace(reset.Cursor)
	if len(reset.Cursor) > maxCursor {
		return "", "", errs.New(errs.ErrInvalid, "a cursor can have at most %d bytes", maxCursor)
	}
	var changed bool
	err = devicestate.ChangeSourceState(ctx, o.db, c.Queues[0].ID, func(state string) (string, error) {
		was = c.Redactor.String(keeper.Cursor(state))
		next, err := keeper.ResetCursor(state, reset)
		if err != nil {
			return "", errs.New(errs.ErrInvalid, "%s", err)
		}
		now = c.Redactor.String(keeper.Cursor(next))
		changed = next != state
		return next, nil
	})
	if errors.Is(err, errs.ErrInvalid) {
		return "", "", err
	}
	if !changed {
		return was, now, unchanged(ctx, err, "the cursor was already there")
	}
	return was, now, logSuccess(c.Log, errs.Database(err), "the source's cursor was reset", "source.reset", "by", by)
}

func (o *Operator) pollingChannel(name string) (*engine.Channel, error) {
	c, err := o.engine.Snapshot().Channel(name)
	if err == nil && c.Poller() == nil {
		return nil, errs.New(errs.ErrNotFound, "the channel %s has no source that polls", name)
	}
	return c, err
}
