package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

func settingsOf(file *config.Channel, order layout.Order) (s layout.Settings) {
	if order.Source() != "" {
		s.Source = file.SettingsDigest(0)
	}
	if file.Env(0).Streams {
		s.Split = file.SettingsDigest(1)
	}
	for position, d := range file.Devices {
		if d.Queue == nil {
			continue
		}
		id := order[position].ID
		if d.Queue.Mode == config.Synchronous {
			s.Synchronous = append(s.Synchronous, id)
		}
		if d.Queue.OnError == config.OnErrorHold {
			s.Hold = append(s.Hold, id)
		}
		if d.Queue.Dedup != nil {
			s.Dedup = append(s.Dedup, id)
		}
	}
	return s
}

// changedSettings adds the hazards of new settings on a queue that stays. It compares them
// with the stored ones, and with those that this node runs, since another node may have reloaded first.
func (a assessment) changedSettings(c *Channel, q cluster.StoredQueue) {
	stored := a.next.Channel(c.ID)
	id := q.DeviceID
	// If no file is stored yet, the holds show that the queue made them, and its mode is taken to be unchanged.
	known := stored.Order != nil
	wasStoring := known && !slices.Contains(stored.Settings.Synchronous, id)
	wasHolding := !stored.Order.HasQueue(id) || slices.Contains(stored.Settings.Hold, id)
	if c.old != nil && !c.old.Unconfirmed {
		running := settingsOf(c.old.Channel, c.old.Order)
		wasStoring = wasStoring || !slices.Contains(running.Synchronous, id)
		wasHolding = wasHolding || slices.Contains(running.Hold, id)
	}

	settings := settingsOf(c.File, c.Order)
	if wasStoring && slices.Contains(settings.Synchronous, id) {
		waiting := q.Counts.Queued + q.Counts.Delayed
		a.hazards = append(a.hazards, Hazard{
			channel: c.ID, key: hazardKey(c.ID, id, "synchronous"), once: true,
			present: waiting > 0, fed: true, brief: q.Counts.Delayed == 0 && drainsSoon(q),
			text: fmt.Sprintf("the queue %s would become synchronous, so new messages could overtake its waiting ones (%d)",
				a.address(c, q), waiting),
		})
	}
	if wasHolding && !slices.Contains(settings.Hold, id) {
		a.hazards = append(a.hazards, Hazard{
			channel: c.ID, key: hazardKey(c.ID, id, "on_error"), once: true, present: q.Holds,
			text: fmt.Sprintf("the queue %s would no longer have on_error: hold, "+
				"so later messages would overtake the errors that hold their keys",
				a.address(c, q)),
		})
	}
}

// partlyStoredFile adds a hazard if a file could not continue as it began. was is the stored
// version of the channel, and c is the new one, or nil if the channel is removed.
func (a assessment) partlyStoredFile(ctx context.Context, c *Channel, was *layout.Channel) error {
	if was.Settings.Split == "" {
		return nil
	}
	q := a.next.Queue(was.ID, was.Order.Queues()[0])
	if q == nil {
		return nil
	}
	if c != nil && c.Order.Source() == was.Order.Source() && c.Order.Queues()[0] == q.DeviceID {
		next := settingsOf(c.File, c.Order)
		if next.Source == was.Settings.Source && next.Split == was.Settings.Split {
			return nil
		}
	}
	present, err := messages.HasUnstoredParts(ctx, a.db, q.ID)
	if err != nil {
		return errs.Database(err)
	}
	a.hazards = append(a.hazards, Hazard{
		channel: was.ID, key: hazardKey(was.ID, q.DeviceID, "file"), once: true, present: present, fed: true,
		text: fmt.Sprintf("a file is only partly stored in the queue %s/%s, and its other parts would be read with other settings or not at all; "+
			"wait until it is stored", q.Channel, q.Name),
	})
	return nil
}
