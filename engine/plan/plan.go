package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// A Plan is a set of channel files, matched with the stored channels and with
// those that the node runs. Making one changes nothing.
type Plan struct {
	db *repository.DB
	// node is the name of this node.
	node string
	// stored is the catalog as it was read, and next is the catalog with the names from the files.
	stored, next *cluster.Catalog
	Channels     []*Channel
	// Removed are the loaded channels that have no file any more.
	Removed []*Loaded
	hazards []Hazard
	// confirmed has the keys of the hazards that the operator accepts.
	confirmed []string
	// added are the queues that opening the channels has reserved.
	added []cluster.StoredQueue
	// counts caches the open messages of each queue, by resume point.
	counts map[record.QueueID]map[string]cluster.OpenCounts
}

// A Loaded is a channel that the node runs now.
type Loaded struct {
	*config.Channel
	ID    string
	Order layout.Order
	// Unconfirmed says that an edit keeps the channel stopped.
	Unconfirmed bool
	Queues      []record.QueueID
}

func findLoaded(loaded []*Loaded, matches func(*Loaded) bool) *Loaded {
	if i := slices.IndexFunc(loaded, matches); i >= 0 {
		return loaded[i]
	}
	return nil
}

// A Channel is one file of a plan.
type Channel struct {
	File  *config.Channel
	ID    string
	Order layout.Order
	// old is the loaded version of the same channel, or nil.
	old *Loaded
	// Unchanged says that the file is the one that is loaded, so the loaded channel keeps running.
	Unchanged bool
	// Assessed says that the channel's hazards have been added to the plan.
	Assessed bool
}

// New matches the files with the stored channels, and with those that the named node has loaded.
func New(ctx context.Context, db *repository.DB, node string, loaded []*Loaded, files []*config.Channel) (*Plan, error) {
	stored, err := cluster.ReadCatalog(ctx, db)
	if err != nil {
		return nil, errs.Database(err)
	}
	p := &Plan{db: db, node: node, stored: stored}
	byID := func(id string) *Loaded {
		return findLoaded(loaded, func(c *Loaded) bool { return c.ID == id })
	}
	outlines := make([]layout.Outline, len(files))
	for i, file := range files {
		outlines[i] = file.Outline()
		old := findLoaded(loaded, func(c *Loaded) bool { return c.Name == file.Name })
		if old == nil || old.InputDigest != file.InputDigest || stored.Channel(old.ID) == nil {
			continue
		}
		// Another node may have renamed it since, and an unchanged file must not undo that.
		outlines[i].ID = old.ID
		for position, link := range old.Order {
			outlines[i].Devices[position].ID = link.ID
		}
	}
	next, ids, orders := stored.Resolve(outlines, func(id string) bool { return byID(id) != nil })
	p.next = next
	for i, file := range files {
		p.Channels = append(p.Channels, &Channel{
			File: file, ID: ids[i], Order: orders[i], old: byID(ids[i]), Unchanged: outlines[i].ID != "",
		})
	}
	for _, c := range loaded {
		if !slices.Contains(ids, c.ID) {
			p.Removed = append(p.Removed, c)
		}
	}
	return p, nil
}

// Unchanged returns the plan that changes nothing.
func Unchanged(ctx context.Context, db *repository.DB, node string, loaded []*Loaded) (*Plan, error) {
	var files []*config.Channel
	for _, c := range loaded {
		files = append(files, c.Channel)
	}
	return New(ctx, db, node, loaded, files)
}

// Layout returns what the database will know of a channel once the plan is saved.
func (p *Plan) Layout(c *Channel) *layout.Channel { return p.next.Channel(c.ID) }

// QueueID returns the id of a channel's queue, given the ID of its device. It reserves an id for a new queue.
func (p *Plan) QueueID(ctx context.Context, c *Channel, device string) (record.QueueID, error) {
	if q := p.stored.Queue(c.ID, device); q != nil {
		return q.ID, nil
	}
	id, err := cluster.ReserveQueueID(ctx, p.db)
	p.added = append(p.added, cluster.StoredQueue{ID: id, ChannelID: c.ID, DeviceID: device})
	return id, err
}

// Channel returns the planned channel that has the ID, or nil.
func (p *Plan) Channel(id string) *Channel {
	for _, c := range p.Channels {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// deviceName returns the name that the file has for a device, or else its stored one.
func (p *Plan) deviceName(c *Channel, id string) string {
	for position, link := range c.Order {
		if link.ID == id {
			return c.File.Devices[position].Name
		}
	}
	return p.next.Channel(c.ID).NameOf(id)
}

// renames lists each name that differs from the one in use, as "old to new". For
// a channel that does not run on this node, the names in use are the stored ones.
func (p *Plan) renames() (renames []string) {
	for _, c := range p.Channels {
		was := p.stored.Channel(c.ID)
		if was == nil || c.Unchanged {
			continue
		}
		channelName := was.Name
		deviceNames := map[string]string{}
		if c.old != nil && !c.old.Unconfirmed {
			channelName = c.old.Name
			for position, link := range c.old.Order {
				deviceNames[link.ID] = c.old.Devices[position].Name
			}
		} else {
			for _, d := range was.Devices {
				deviceNames[d.ID] = d.Name
			}
		}
		if channelName != c.File.Name {
			renames = append(renames, channelName+" to "+c.File.Name)
		}
		for position, link := range c.Order {
			name := c.File.Devices[position].Name
			if old, known := deviceNames[link.ID]; known && old != name {
				renames = append(renames, fmt.Sprintf("%s/%s to %s/%s", channelName, old, c.File.Name, name))
			}
		}
	}
	return renames
}

// corrects reports whether a file replaces a removed channel that
// never ran, as when renamed_from is added after a start has stopped the channel.
func (p *Plan) corrects(c *Channel, removed *Loaded) bool {
	stored := p.stored.Channel(removed.ID)
	return c.old == nil && c.File.Name == removed.Name && stored != nil && stored.New
}
