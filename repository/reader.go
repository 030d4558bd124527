package repository

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// What one read of a [Reader] takes. A single message may pass the bytes.
const (
	readMessages = 500
	readBytes    = 8 << 20
)

// A Reader reads stored messages on one read-only connection, a statement at
// a time, so that it holds no snapshot. It is for one goroutine.
type Reader struct{ conn *pgx.Conn }

// OpenReader connects to a database whose schema is this program's, and changes nothing there.
func OpenReader(ctx context.Context, url string) (*Reader, error) {
	pool, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config := pool.ConnConfig
	config.RuntimeParams["application_name"] = "sluice replay"
	schema, err := visitSchema(ctx, config, false)
	switch {
	case err != nil:
		return nil, err
	case schema.Found == 0:
		return nil, fmt.Errorf("the database at %s has no tables of Sluice's; give the one that the server uses", address(config))
	case schema.Found != schema.Known:
		return nil, fmt.Errorf("the database at %s has the schema version %d, and this Sluice reads %d; use the server's own version of Sluice, or run sluice migrate",
			address(config), schema.Found, schema.Known)
	}
	conn, err := connect(ctx, config, func() {})
	if err != nil {
		return nil, startError(config, err)
	}
	r := &Reader{conn}
	if _, err := conn.Exec(ctx, `SET default_transaction_read_only = on;`+plannerSettings); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close ends the connection.
func (r *Reader) Close() { disconnect(r.conn) }

// A Stretch is the ids of one queue that are still to be read: those above After, up to Last.
type Stretch struct {
	// Queue is the ID of the queue's device.
	Queue       string
	After, Last int64
	id          QueueID
}

// Stretches returns, for each stored queue of the channel with an ID, where the messages of the filter's times lie now.
func (r *Reader) Stretches(ctx context.Context, channel string, f Filter) ([]Stretch, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	rows, _ := r.conn.Query(ctx, `
		SELECT device_id, id, coalesce((SELECT id - 1 FROM sluice.message WHERE queue_id = q.id ORDER BY id LIMIT 1), 0),
		       coalesce((SELECT id FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1), 0)
		FROM sluice.queue q WHERE channel_id = $1`, channel)
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Stretch, err error) {
		err = row.Scan(&s.Queue, &s.id, &s.After, &s.Last)
		return s, err
	})
	if err != nil {
		return nil, err
	}
	for i := range all {
		s := &all[i]
		first, err := r.edge(ctx, *s, f, false)
		if err != nil {
			return nil, err
		}
		last, err := r.edge(ctx, *s, f, true)
		if err != nil {
			return nil, err
		}
		s.After, s.Last = min(max(s.After, first-1), last), last
	}
	return all, nil
}

// edge returns the first or the last id of the stretch that may have the filter's times, or 0.
func (r *Reader) edge(ctx context.Context, s Stretch, f Filter, last bool) (id int64, err error) {
	sql, args := idQuery{queue: s.id, above: s.After, below: s.Last + 1, newestFirst: last, limit: 1, times: f}.sql(`id`, `sluice.message`)
	err = r.conn.QueryRow(ctx, `SELECT coalesce((`+sql+`), 0)`, args...).Scan(&id)
	return id, err
}

// Whole is a message with all that is stored of it.
type Whole struct {
	ID            int64
	TraceID       [16]byte
	Key, SourceID string
	Fields        map[string]string
	Hops          int32
	Received      Content
	// Restricted says that only administrators may read Received.
	Restricted bool
	// Final has the state, device, reason, history, body, metadata, full size and restriction.
	Final Progress
}

// Next returns the stretch's next messages that have the filter's times and state, and moves it past them.
// There may be none although the stretch goes on.
func (r *Reader) Next(ctx context.Context, s *Stretch, f Filter) ([]Whole, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	ids, reached, err := r.pick(ctx, *s, f)
	if err != nil {
		return nil, err
	}
	rows, _ := r.conn.Query(ctx, `
		SELECT m.id, m.trace_id, m.key, m.source_id, nullif(m.fields, '')::json, m.hops, `+bodySQL+`, m.meta, m.ahead,
		       s.state, s.device, s.reason, s.history, s.body, coalesce(s.meta, ''), s.full_size, `+restrictedSQL+`, `+finalRestrictedSQL+`
		FROM (SELECT * FROM sluice.queue WHERE id = $1 OFFSET 0) q, unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m, LATERAL `+standingSQL+` s`, int32(s.id), ids)
	s.After = reached
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (m Whole, err error) {
		in, out := &m.Received, &m.Final
		err = row.Scan(&m.ID, &m.TraceID, &m.Key, &m.SourceID, &m.Fields, &m.Hops, &in.Body, &in.Meta, &in.Ahead,
			&out.State, &out.Device, &out.Reason, &out.History, &out.Body, &out.Meta, &out.FullSize, &m.Restricted, &out.FinalRestricted)
		return m, err
	})
}

// pick chooses the messages of one read by their sizes alone, and returns the id up to which it has looked.
func (r *Reader) pick(ctx context.Context, s Stretch, f Filter) (ids []int64, reached int64, err error) {
	messages, args := idQuery{queue: s.id, above: s.After, below: s.Last + 1, limit: readMessages, times: f}.sql(`*`, `sluice.message`)
	rows, _ := r.conn.Query(ctx, `
		SELECT m.id, m.received_at, s.state, m.size::bigint + octet_length(m.meta) + octet_length(m.fields) + octet_length(s.history)
		       + coalesce(octet_length(s.body), 0) + coalesce(octet_length(s.meta), 0)
		FROM (`+messages+`) m, LATERAL `+standingSQL+` s`, args...)
	var id, size, total int64
	var received time.Time
	var state State
	reached = s.Last
	_, err = pgx.ForEachRow(rows, []any{&id, &received, &state, &size}, func() error {
		if total >= readBytes {
			return nil
		}
		if reached = id; (f.State == "" || state == f.State) && !received.Before(f.Since) && (f.Until.IsZero() || received.Before(f.Until)) {
			ids, total = append(ids, id), total+size
		}
		return nil
	})
	return ids, reached, err
}
