package engine

import (
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/layout"
	"github.com/sluice-engine/sluice/repository"
)

func settingsOf(file *config.Channel, order layout.Order) (s layout.Settings) {
	for place, d := range file.Devices {
		if d.Queue == nil {
			continue
		}
		id := order[place].ID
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
func (r *assessment) changedSettings(c *plannedChannel, q repository.StoredQueue) {
	record, id := r.next.Channel(c.id), q.DeviceID
	// If no file is stored yet, the holds show that the queue made them, and its mode is taken to be unchanged.
	known := record.Order != nil
	wasStoring := known && !slices.Contains(record.Settings.Synchronous, id)
	wasHolding := !record.Order.HasQueue(id) || slices.Contains(record.Settings.Hold, id)
	if c.old != nil && c.old.unconfirmed.Load() == nil {
		running := settingsOf(c.old.Channel, c.old.order)
		wasStoring = wasStoring || !slices.Contains(running.Synchronous, id)
		wasHolding = wasHolding || slices.Contains(running.Hold, id)
	}

	settings := settingsOf(c.file, c.order)
	if wasStoring && slices.Contains(settings.Synchronous, id) {
		waiting := q.Counts.Queued + q.Counts.Delayed
		r.hazards = append(r.hazards, hazard{
			channel: c.id, key: hazardKey(c.id, id, "synchronous"), once: true,
			present: waiting > 0, fed: true, brief: q.Counts.Delayed == 0 && drainsSoon(q),
			text: fmt.Sprintf("the queue %s would become synchronous, so new messages could overtake its waiting ones (%d)", r.address(c, q), waiting),
		})
	}
	if wasHolding && !slices.Contains(settings.Hold, id) {
		r.hazards = append(r.hazards, hazard{
			channel: c.id, key: hazardKey(c.id, id, "on_error"), once: true, present: q.Holds,
			text: fmt.Sprintf("the queue %s would no longer have on_error: hold, so later messages would overtake the errors that hold their keys", r.address(c, q)),
		})
	}
}
