package plan

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// Save stores the plan's names, and the order of each assessed channel that has no risk.
// It fails with [repository.ErrStale] if another node has changed the catalog meanwhile.
func (p *Plan) Save(ctx context.Context) error {
	change := cluster.CatalogChange{Revision: p.stored.Revision, Added: p.added, Fields: p.changedFields()}
	for _, channel := range p.next.Channels {
		c := p.Channel(channel.ID)
		if c != nil && c.Assessed && p.RisksOf(c.ID) == nil {
			channel = channel.Adopt(c.Order, p.confirmedFor(c.ID), c.File.Origin(), p.node)
			channel.Settings = settingsOf(c.File, c.Order)
		}
		if stored := p.stored.Channel(channel.ID); stored == nil || !reflect.DeepEqual(*stored, channel) {
			change.Channels = append(change.Channels, channel)
		}
	}
	for _, c := range p.Removed {
		change.Released = append(change.Released, c.Queues...)
	}
	if change.Channels == nil && change.Added == nil && change.Released == nil && len(change.Fields) == 0 {
		return nil
	}
	return cluster.SaveCatalog(ctx, p.db, change)
}

// changedFields returns the names of the declared fields, for each queue where they differ from the stored ones.
func (p *Plan) changedFields() map[record.QueueID][]string {
	changed := map[record.QueueID][]string{}
	for _, q := range slices.Concat(p.stored.Queues, p.added) {
		c := p.Channel(q.ChannelID)
		if c == nil || c.Unchanged {
			continue
		}
		for position, link := range c.Order {
			settings := c.File.Devices[position].Queue
			if link.ID != q.DeviceID || settings == nil {
				continue
			}
			names := slices.Sorted(maps.Keys(settings.Fields))
			if !slices.Equal(names, q.Fields) {
				changed[q.ID] = names
			}
		}
	}
	return changed
}
