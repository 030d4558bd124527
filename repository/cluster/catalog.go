package cluster

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Catalog is every channel and queue that the database knows.
type Catalog struct {
	// Revision rises with each change to the channels.
	Revision int64
	Channels []layout.Channel
	// Queues are sorted by channel and name.
	Queues []StoredQueue
}

// Channel returns the channel that has the ID, or nil.
func (c *Catalog) Channel(id string) *layout.Channel {
	for i := range c.Channels {
		if c.Channels[i].ID == id {
			return &c.Channels[i]
		}
	}
	return nil
}

// Queue returns the queue that has the IDs, or nil.
func (c *Catalog) Queue(channel, device string) *StoredQueue {
	for i, q := range c.Queues {
		if q.ChannelID == channel && q.DeviceID == device {
			return &c.Queues[i]
		}
	}
	return nil
}

// QueuesOf returns the current and former queues of the channel that has the ID.
func (c *Catalog) QueuesOf(channel string) []StoredQueue {
	return slices.DeleteFunc(slices.Clone(c.Queues), func(q StoredQueue) bool { return q.ChannelID != channel })
}

// Resolve matches channel files with the stored channels. It returns a catalog with the files' names, and for each
// file the channel's ID and its order of devices. running reports whether this node runs a channel now.
func (c *Catalog) Resolve(files []layout.Outline, running func(channel string) bool) (next *Catalog, ids []string, orders []layout.Order) {
	known := pg.Column(c.Channels, func(c layout.Channel) layout.Identity { return c.Identity })
	claims := pg.Column(files, func(file layout.Outline) layout.Claim { return file.Claim })
	ids, identities := layout.Resolve(known, claims, func(renamed, holder string) bool {
		hasMessages := slices.ContainsFunc(c.QueuesOf(holder), func(q StoredQueue) bool { return q.Counts.Stored() > 0 })
		return running(renamed) || c.Channel(holder).New || !hasMessages
	})
	next = &Catalog{Revision: c.Revision, Queues: c.Queues}
	for _, identity := range identities {
		channel := layout.Channel{New: true}
		if stored := c.Channel(identity.ID); stored != nil {
			channel = *stored
		}
		channel.Identity = identity
		next.Channels = append(next.Channels, channel)
	}
	orders = make([]layout.Order, len(files))
	for i, file := range files {
		channel := next.Channel(ids[i])
		hasMessages := func(device string) bool {
			q := c.Queue(ids[i], device)
			return q != nil && q.Counts.Stored() > 0
		}
		*channel, orders[i] = channel.WithDevices(file, hasMessages)
	}
	return next, ids, orders
}

// ReadCatalog reads the catalog.
func ReadCatalog(ctx context.Context, db *repository.DB) (*Catalog, error) {
	return readCatalog(ctx, db.Console, db.NodeID)
}

// ReadCatalogFrom reads the catalog on a read-only connection.
func ReadCatalogFrom(ctx context.Context, r *repository.Reader) (*Catalog, error) {
	return readCatalog(ctx, r.Conn, 0)
}

func readCatalog(ctx context.Context, from pg.Querier, node int64) (*Catalog, error) {
	c := new(Catalog)
	rows, _ := from.Query(ctx, `SELECT revision, layout FROM sluice.channel ORDER BY id`)
	var err error
	c.Channels, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (channel layout.Channel, err error) {
		var revision int64
		err = row.Scan(&revision, &channel)
		c.Revision += revision
		return channel, err
	})
	if err != nil {
		return nil, err
	}
	c.Queues, err = storedQueues(ctx, from, node, `true ORDER BY q.channel, q.name`)
	// A queue from before the table channel existed has no entry there until a node loads it. Make one from the
	// queue's row.
	for _, q := range c.Queues {
		if c.Channel(q.ChannelID) == nil {
			c.Channels = append(c.Channels, layout.Channel{Identity: layout.Identity{ID: q.ChannelID, Name: q.Channel}})
		}
		channel := c.Channel(q.ChannelID)
		if !slices.ContainsFunc(channel.Devices, func(d layout.Identity) bool { return d.ID == q.DeviceID }) {
			channel.Devices = append(channel.Devices, layout.Identity{ID: q.DeviceID, Name: q.Name})
		}
	}
	return c, err
}

// ReserveQueueID returns an id for a queue that [SaveCatalog] may add.
func ReserveQueueID(ctx context.Context, db *repository.DB) (id record.QueueID, err error) {
	err = db.Console.QueryRow(ctx, `SELECT nextval(pg_get_serial_sequence('sluice.queue', 'id'))`).Scan(&id)
	return id, err
}

// A CatalogChange is what one start, reload or confirmation stores.
type CatalogChange struct {
	// Revision is the revision of the catalog that the change is based on.
	Revision int64
	Channels []layout.Channel
	// Added are the new queues. Only their ID, ChannelID and DeviceID are used.
	Added []StoredQueue
	// Fields has the new names of the declared fields, for each queue where they have changed.
	Fields map[record.QueueID][]string
	// Released are the queues that this node is about to unload.
	Released []record.QueueID
}

// SaveCatalog stores a change in one commit. It fails with [repository.ErrStale] if the catalog has changed since it was read.
func SaveCatalog(ctx context.Context, db *repository.DB, change CatalogChange) error {
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 0)`, int32(fragment.LockCatalog))
	batch.Queue(`SELECT `+fragment.RefuseStaleSQL+` WHERE (SELECT coalesce(sum(revision), 0) FROM sluice.channel) <> $1::bigint`,
		change.Revision)
	for _, q := range change.Added {
		batch.Queue(`
			INSERT INTO sluice.queue (id, channel_id, device_id, channel, name) OVERRIDING SYSTEM VALUE
			VALUES ($1, $2, $3, $2, $3)`, int32(q.ID), q.ChannelID, q.DeviceID)
		batch.Queue(`INSERT INTO sluice.total (queue_id) VALUES ($1)`, int32(q.ID))
		batch.Queue(`INSERT INTO sluice.watermark (queue_id) VALUES ($1)`, int32(q.ID))
	}
	for id, names := range change.Fields {
		batch.Queue(`UPDATE sluice.queue SET fields = coalesce($2, '{}'::text[]) WHERE id = $1`, int32(id), names)
	}
	for _, c := range change.Channels {
		c.File = record.ValidText(c.File)
		c.Nodes = pg.Column(c.Nodes, record.ValidText)
		batch.Queue(`
			INSERT INTO sluice.channel AS c (id, layout) VALUES ($1, $2)
			ON CONFLICT (id) DO UPDATE SET layout = excluded.layout, revision = c.revision + 1`, c.ID, c)
		batch.Queue(`
			UPDATE sluice.queue SET channel = $2, name = coalesce($3::jsonb -> device_id ->> 0, device_id), device_names = $3
			WHERE channel_id = $1 AND (channel <> $2 OR device_names <> $3)`, c.ID, c.Name, deviceNames(c))
		if c.Order != nil {
			batch.Queue(`UPDATE sluice.queue SET device_order = $2 WHERE channel_id = $1 AND device_id = ANY ($3) AND device_order IS NULL`,
				c.ID, c.Order, c.Order.Queues())
		}
	}
	// The node's list of queues changes in the same commit. Otherwise two nodes could both unload a channel, each
	// believing that the other still has it.
	batch.Queue(`UPDATE sluice.node SET queues = ARRAY(SELECT unnest(queues) EXCEPT SELECT unnest($2::int[])) WHERE id = $1 AND queues && $2`,
		db.NodeID, change.Released)
	return repository.TranslateError(db.Send(ctx, &batch))
}

// deviceNames returns the column device_names of a channel's queues. For the ID of each renamed device, it has the
// current name and then the former ones.
func deviceNames(c layout.Channel) map[string][]string {
	names := map[string][]string{}
	for _, d := range c.Devices {
		former := slices.DeleteFunc(slices.Clone(d.Former), func(name string) bool { return c.CurrentName(name) != d.Name })
		if d.Name != d.ID || len(former) > 0 {
			names[d.ID] = append([]string{d.Name}, former...)
		}
	}
	return names
}
