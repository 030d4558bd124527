package repository

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/layout"
)

// lockCatalog is the advisory lock that lets one node at a time change the catalog.
const lockCatalog = 0x534c_0100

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

// QueuesOf returns the queues that a channel has or had.
func (c *Catalog) QueuesOf(channel string) []StoredQueue {
	return slices.DeleteFunc(slices.Clone(c.Queues), func(q StoredQueue) bool { return q.ChannelID != channel })
}

// Resolve matches files with the stored channels. It returns the catalog with the files' names,
// and the ID and the order of each file. running reports whether this node runs a channel now.
func (c *Catalog) Resolve(files []layout.Outline, running func(channel string) bool) (next *Catalog, ids []string, orders []layout.Order) {
	known := column(c.Channels, func(c layout.Channel) layout.Identity { return c.Identity })
	claims := column(files, func(file layout.Outline) layout.Claim { return file.Claim })
	ids, identities := layout.Resolve(known, claims, func(renamed, holder string) bool {
		holdsMessages := slices.ContainsFunc(c.QueuesOf(holder), func(q StoredQueue) bool { return q.Counts.Stored() > 0 })
		return running(renamed) || c.Channel(holder).New || !holdsMessages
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
		*channel, orders[i] = channel.WithDevices(file, func(device string) bool {
			q := c.Queue(ids[i], device)
			return q != nil && q.Counts.Stored() > 0
		})
	}
	return next, ids, orders
}

// Catalog reads the catalog.
func (db *DB) Catalog(ctx context.Context) (*Catalog, error) {
	return readCatalog(ctx, db.desk, db.node)
}

// Catalog reads the catalog.
func (r *Reader) Catalog(ctx context.Context) (*Catalog, error) { return readCatalog(ctx, r.conn, 0) }

func readCatalog(ctx context.Context, from querier, node int64) (*Catalog, error) {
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
	// A queue that no node has loaded since channels were first stored has only its row.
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

// ReserveQueueID returns an id for a queue that [DB.SaveCatalog] may add.
func (db *DB) ReserveQueueID(ctx context.Context) (id QueueID, err error) {
	err = db.desk.QueryRow(ctx, `SELECT nextval(pg_get_serial_sequence('sluice.queue', 'id'))`).Scan(&id)
	return id, err
}

// A CatalogChange is what one start, reload or confirmation stores.
type CatalogChange struct {
	// Revision is that of the catalog that the change was made from.
	Revision int64
	Channels []layout.Channel
	// Added are new queues. Only their three IDs count.
	Added []StoredQueue
	// Released are the queues that this node is about to let go of.
	Released []QueueID
}

// SaveCatalog stores a change in one commit. It fails with [ErrStale] if the catalog has changed since it was read.
func (db *DB) SaveCatalog(ctx context.Context, change CatalogChange) error {
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 0)`, int32(lockCatalog))
	batch.Queue(`SELECT `+refuseStale+` WHERE (SELECT coalesce(sum(revision), 0) FROM sluice.channel) <> $1::bigint`, change.Revision)
	for _, q := range change.Added {
		batch.Queue(`
			INSERT INTO sluice.queue (id, channel_id, device_id, channel, name) OVERRIDING SYSTEM VALUE
			VALUES ($1, $2, $3, $2, $3)`, int32(q.ID), q.ChannelID, q.DeviceID)
		batch.Queue(`INSERT INTO sluice.total (queue_id) VALUES ($1)`, int32(q.ID))
	}
	for _, c := range change.Channels {
		c.File, c.Nodes = text(c.File), column(c.Nodes, text)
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
	// Without this, two nodes could each drop a channel because the other still has it.
	batch.Queue(`UPDATE sluice.node SET queues = ARRAY(SELECT unnest(queues) EXCEPT SELECT unnest($2::int[])) WHERE id = $1 AND queues && $2`,
		db.node, change.Released)
	return refusal(db.send(ctx, &batch))
}

// deviceNames returns the column device_names of a channel's queues.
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

// DispatchedOrder returns the order of devices that a queue was last dispatched under.
func (db *DB) DispatchedOrder(ctx context.Context, queue QueueID) (order layout.Order, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT device_order FROM sluice.queue WHERE id = $1`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&order) })
	err = db.send(ctx, &batch)
	return order, err
}

// SetDispatchedOrder stores the order under which a lease is about to dispatch its queue.
func (db *DB) SetDispatchedOrder(ctx context.Context, lease Lease, order layout.Order) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET device_order = $3 WHERE id = $1 AND epoch = $2`, int32(lease.Queue), lease.Epoch, order)
	batch.Queue(`SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch)
	return refusal(db.send(ctx, &batch))
}

// RequestReload has every other node reload at its next beat, and returns how many they are.
func (db *DB) RequestReload(ctx context.Context, request json.RawMessage) (n int, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH asked AS (UPDATE sluice.node SET reload = true, reload_request = $2 WHERE id <> $1 RETURNING `+beatHintSQL+`)
		SELECT count(*) FROM asked`, db.node, request).QueryRow(func(row pgx.Row) error { return row.Scan(&n) })
	err = db.send(ctx, &batch)
	return n, err
}

// ReadReloadRequest decodes the last request that another node has made of this one.
func (db *DB) ReadReloadRequest(ctx context.Context, into any) error {
	return db.desk.QueryRow(ctx, `SELECT coalesce((SELECT reload_request FROM sluice.node WHERE id = $1), '{}')`, db.node).Scan(into)
}
