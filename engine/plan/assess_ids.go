package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

// forgotten adds a hazard if c would not know the source ids or the dedup keys that were remembered for was. was
// is the stored version of c, or a channel that c seems to replace.
func (a assessment) forgotten(ctx context.Context, c *Channel, was *layout.Channel) error {
	if c.Unchanged {
		// The start or reload that loaded it has reported them.
		return nil
	}
	for position, id := range was.Order.Queues() {
		q := a.next.Queue(was.ID, id)
		if q == nil {
			continue
		}
		if position == 0 {
			if err := a.forgottenSourceIDs(ctx, c, was, *q); err != nil {
				return err
			}
		}
		if err := a.forgottenDedupKeys(ctx, c, was, *q); err != nil {
			return err
		}
	}
	return nil
}

// forgottenSourceIDs checks q, the former first queue, which keeps source ids under the ID of their source.
func (a assessment) forgottenSourceIDs(ctx context.Context, c *Channel, was *layout.Channel, q cluster.StoredQueue) error {
	stays := was.ID == c.ID && c.Order.HasQueue(q.DeviceID)
	from := was.Order.Source()
	to := c.Order.Source()
	var sources []record.Sender
	if from != "" && to != "" && (!stays || from != to || c.Order.Queues()[0] != q.DeviceID) {
		sources = append(sources, record.Sender(from))
	}
	if !stays {
		// The API's callers and remote senders will use the queue that replaces it.
		sources = append(sources, record.Direct, record.RemoteServer)
	}
	if sources == nil {
		return nil
	}
	present, err := messages.RemembersIDs(ctx, a.db, q.ID, sources)
	if err != nil {
		return errs.Database(err)
	}
	a.hazards = append(a.hazards, Hazard{
		channel: c.ID, key: hazardKey(q.ChannelID, q.DeviceID, "source ids", sources), present: present,
		fed: true, once: true, reloadOnly: true,
		text: fmt.Sprintf("with another source or first queue, the channel %s does not know the source ids that the queue %s/%s remembers, "+
			"so a redelivery would be processed again; if something was renamed, say so with renamed_from", c.File.Name, q.Channel, q.Name),
	})
	return nil
}

// forgottenDedupKeys adds a hazard if dedup moves from q to another queue. Removing dedup altogether is no hazard.
func (a assessment) forgottenDedupKeys(ctx context.Context, c *Channel, was *layout.Channel, q cluster.StoredQueue) error {
	before := was.Settings.Dedup
	after := settingsOf(c.File, c.Order).Dedup
	same := was.ID == c.ID
	ends := slices.Contains(before, q.DeviceID) && (!same || !slices.Contains(after, q.DeviceID))
	begins := slices.ContainsFunc(after, func(id string) bool { return !same || !slices.Contains(before, id) })
	if !ends || !begins {
		return nil
	}
	present, err := messages.RemembersDedupKeys(ctx, a.db, q.ID)
	if err != nil {
		return errs.Database(err)
	}
	a.hazards = append(a.hazards, Hazard{
		channel: c.ID, key: hazardKey(q.ChannelID, q.DeviceID, "dedup keys"), present: present,
		fed: true, once: true, reloadOnly: true,
		text: fmt.Sprintf("with dedup on another queue, the channel %s does not know the dedup keys that the queue %s/%s remembers, "+
			"so a duplicate would be processed; if something was renamed, say so with renamed_from", c.File.Name, q.Channel, q.Name),
	})
	return nil
}
