package plan

import (
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository/cluster"
)

func settingsOf(file *config.Channel, order layout.Order) (s layout.Settings) {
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
