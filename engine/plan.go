package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/layout"
	"github.com/sluice-engine/sluice/repository"
)

// A plan is a set of channel files, matched with the stored channels and with
// those that the node runs. Making one changes nothing.
type plan struct {
	// stored is the catalog as it was read, and next has the names of the files.
	stored, next *repository.Catalog
	channels     []*plannedChannel
	// removed are the loaded channels that none of the files continues.
	removed []*channel
	hazards []hazard
	// confirmed has the keys of the hazards that the operator accepts.
	confirmed []string
	// added are the queues that opening the channels has reserved.
	added []repository.StoredQueue
}

// A plannedChannel is one file of a plan.
type plannedChannel struct {
	file  *config.Channel
	id    string
	order layout.Order
	// old is the loaded version of the same channel, or nil.
	old *channel
	// unchanged says that old stays.
	unchanged bool
	// assessed says that the plan has its hazards.
	assessed bool
}

func (e *Engine) newPlan(ctx context.Context, files []*config.Channel) (*plan, error) {
	stored, err := e.db.Catalog(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	p, loaded := &plan{stored: stored}, e.loaded()
	outlines := make([]layout.Outline, len(files))
	for i, file := range files {
		outlines[i] = file.Outline()
		old := loaded.channel(file.Name)
		if old == nil || old.Inputs != file.Inputs || stored.Channel(old.id) == nil {
			continue
		}
		// Another node may have renamed it since, and an unchanged file must not undo that.
		outlines[i].ID = old.id
		for place, link := range old.order {
			outlines[i].Devices[place].ID = link.ID
		}
	}
	next, ids, orders := stored.Resolve(outlines, func(id string) bool { return loaded.channelByID(id) != nil })
	p.next = next
	for i, file := range files {
		p.channels = append(p.channels, &plannedChannel{
			file: file, id: ids[i], order: orders[i], old: loaded.channelByID(ids[i]), unchanged: outlines[i].ID != "",
		})
	}
	for _, c := range loaded.channels {
		if !slices.Contains(ids, c.id) {
			p.removed = append(p.removed, c)
		}
	}
	return p, nil
}

// planLoaded returns the plan that changes nothing.
func (e *Engine) planLoaded(ctx context.Context) (*plan, error) {
	var files []*config.Channel
	for _, c := range e.loaded().channels {
		files = append(files, c.Channel)
	}
	return e.newPlan(ctx, files)
}

func (p *plan) channel(id string) *plannedChannel {
	for _, c := range p.channels {
		if c.id == id {
			return c
		}
	}
	return nil
}

// deviceName returns the name that the file has for a device, or else its stored one.
func (p *plan) deviceName(c *plannedChannel, id string) string {
	for place, link := range c.order {
		if link.ID == id {
			return c.file.Devices[place].Name
		}
	}
	return p.next.Channel(c.id).NameOf(id)
}

// renames lists each name that differs from the one in use, as "old to new". For
// a channel that does not run on this node, the names in use are the stored ones.
func (p *plan) renames() (renames []string) {
	for _, c := range p.channels {
		was := p.stored.Channel(c.id)
		if was == nil || c.unchanged {
			continue
		}
		channelName, deviceNames := was.Name, map[string]string{}
		if c.old != nil && c.old.unconfirmed.Load() == nil {
			channelName = c.old.Name
			for _, d := range c.old.devices {
				deviceNames[d.id] = d.Name
			}
		} else {
			for _, d := range was.Devices {
				deviceNames[d.ID] = d.Name
			}
		}
		if channelName != c.file.Name {
			renames = append(renames, channelName+" to "+c.file.Name)
		}
		for place, link := range c.order {
			name := c.file.Devices[place].Name
			if old, known := deviceNames[link.ID]; known && old != name {
				renames = append(renames, fmt.Sprintf("%s/%s to %s/%s", channelName, old, c.file.Name, name))
			}
		}
	}
	return renames
}

// corrects reports whether a file takes the place of a removed channel that
// never ran, as when renamed_from is added after a start has stopped the channel.
func (p *plan) corrects(c *plannedChannel, removed *channel) bool {
	stored := p.stored.Channel(removed.id)
	return c.old == nil && c.file.Name == removed.Name && stored != nil && stored.New
}

// save stores the plan's names, and the order of each assessed channel that has no risk.
// It fails with [repository.ErrStale] if another node has changed the catalog meanwhile.
func (e *Engine) save(ctx context.Context, p *plan) error {
	change := repository.CatalogChange{Revision: p.stored.Revision, Added: p.added}
	for _, record := range p.next.Channels {
		c := p.channel(record.ID)
		if c != nil && c.assessed && p.risksOf(c.id) == nil {
			record = record.Adopt(c.order, p.confirmedFor(c.id), c.file.File, e.options.Node)
			record.Settings = settingsOf(c.file, c.order)
		}
		if stored := p.stored.Channel(record.ID); stored == nil || !reflect.DeepEqual(*stored, record) {
			change.Channels = append(change.Channels, record)
		}
	}
	for _, c := range p.removed {
		for _, q := range c.queues {
			change.Released = append(change.Released, q.queue.ID)
		}
	}
	if change.Channels == nil && change.Added == nil && change.Released == nil {
		return nil
	}
	return e.db.SaveCatalog(ctx, change)
}
