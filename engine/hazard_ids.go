package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/internal/layout"
	"github.com/sluice-engine/sluice/repository"
)

// forgotten adds the hazards that c takes messages in without the source ids or dedup
// keys that were remembered for was. That is its stored version, or a channel that it seems to replace.
func (r *assessment) forgotten(ctx context.Context, c *plannedChannel, was *layout.Channel) error {
	if c.unchanged {
		// The start or reload that loaded it has reported them.
		return nil
	}
	for place, id := range was.Order.Queues() {
		q := r.next.Queue(was.ID, id)
		if q == nil {
			continue
		}
		if place == 0 {
			if err := r.forgottenSourceIDs(ctx, c, was, *q); err != nil {
				return err
			}
		}
		if err := r.forgottenDedupKeys(ctx, c, was, *q); err != nil {
			return err
		}
	}
	return nil
}

// forgottenSourceIDs is for the former first queue, which keeps the ids under the name of their source.
func (r *assessment) forgottenSourceIDs(ctx context.Context, c *plannedChannel, was *layout.Channel, q repository.StoredQueue) error {
	stays := was.ID == c.id && c.order.HasQueue(q.DeviceID)
	from, to := was.Order.Source(), c.order.Source()
	var sources []string
	if from != "" && to != "" && (!stays || from != to || c.order.Queues()[0] != q.DeviceID) {
		sources = append(sources, from)
	}
	if !stays {
		// The API's callers and remote senders will use the queue that replaces it.
		sources = append(sources, "", remoteSource)
	}
	if sources == nil {
		return nil
	}
	present, err := r.engine.db.RemembersIDs(ctx, q.ID, sources)
	if err != nil {
		return unavailable(err)
	}
	r.hazards = append(r.hazards, hazard{
		channel: c.id, key: hazardKey(q.ChannelID, q.DeviceID, "source ids", sources), present: present, fed: true, once: true, reloadOnly: true,
		text: fmt.Sprintf("with another source or first queue, the channel %s does not know the source ids that the queue %s/%s remembers, "+
			"so a redelivery would be processed again; if something was renamed, say so with renamed_from", c.file.Name, q.Channel, q.Name),
	})
	return nil
}

// forgottenDedupKeys counts dedup that goes from q to another queue. To end it is no hazard.
func (r *assessment) forgottenDedupKeys(ctx context.Context, c *plannedChannel, was *layout.Channel, q repository.StoredQueue) error {
	before, after := was.Settings.Dedup, settingsOf(c.file, c.order).Dedup
	same := was.ID == c.id
	ends := slices.Contains(before, q.DeviceID) && (!same || !slices.Contains(after, q.DeviceID))
	begins := slices.ContainsFunc(after, func(id string) bool { return !same || !slices.Contains(before, id) })
	if !ends || !begins {
		return nil
	}
	present, err := r.engine.db.RemembersDedupKeys(ctx, q.ID)
	if err != nil {
		return unavailable(err)
	}
	r.hazards = append(r.hazards, hazard{
		channel: c.id, key: hazardKey(q.ChannelID, q.DeviceID, "dedup keys"), present: present, fed: true, once: true, reloadOnly: true,
		text: fmt.Sprintf("with dedup on another queue, the channel %s does not know the dedup keys that the queue %s/%s remembers, "+
			"so a duplicate would be processed; if something was renamed, say so with renamed_from", c.file.Name, q.Channel, q.Name),
	})
	return nil
}
