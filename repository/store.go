package repository

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
)

// An Arrival is a message on its way into a queue.
type Arrival struct {
	TraceID    [16]byte
	ReceivedAt time.Time
	// Source is the name of the device that brought the message, if one did.
	Source string
	// SourceID, Key and the values of Fields are labels: see [Label].
	SourceID string
	Key      string
	Fields   map[string]string
	// RememberUntil is how long SourceID makes another arrival a duplicate.
	RememberUntil time.Time
	Meta          string
	Body          []byte
	// Progress is what became of the message ahead of the queue.
	Progress
	// InDoubt says that an earlier try to store it may have been committed.
	InDoubt bool
}

// Stored is the result of storing a set of arrivals.
type Stored struct {
	// IDs has an id for each arrival: its own, or that of the copy stored before.
	IDs []int64
	// Fresh says of each arrival whether this commit stored it.
	Fresh []bool
	// Previous is the highest id that the queue held before. Whoever has read
	// up to it has missed nothing ahead of these.
	Previous int64
	// Revision is the queue's.
	Revision int64
}

// lastIDSQL is the highest id in the queue $1.
const lastIDSQL = `(SELECT id FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT 1)`

// storeSQL runs under the queue's intake lock, so ids commit in order and the
// look-up of source ids has no race. Bodies are unnested in a select list,
// which streams, where unnest in FROM would first copy them all.
const storeSQL = `
	WITH ids AS MATERIALIZED (
		SELECT array_agg(coalesce(-earlier, nextval('sluice.message_id'))) AS ids FROM (
			SELECT CASE
				WHEN u.source_id <> '' THEN (
					SELECT message_id FROM sluice.arrival a
					WHERE hashtextextended(a.source_id, 0) = hashtextextended(u.source_id, 0) AND a.source_id = u.source_id
					  AND a.queue_id = $1 AND a.source = u.source AND a.expires_at > u.received_at LIMIT 1)
				WHEN u.in_doubt THEN (
					SELECT id FROM sluice.message m
					WHERE m.trace_id = u.trace_id AND m.received_at = u.received_at AND m.queue_id + 0 = $1 LIMIT 1)
				END AS earlier
			FROM unnest($3::uuid[], $4::timestamptz[], $5::text[], $6::text[], $7::bool[])
				AS u (trace_id, received_at, source, source_id, in_doubt) OFFSET 0) u),
	message AS (
		INSERT INTO sluice.message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta, body)
		SELECT * FROM (
			SELECT unnest(ids) AS id, $1::int, unnest($3), unnest($4), unnest($5), unnest($6), unnest($9::text[]),
			       unnest($10::int[]), unnest($11::text[]), unnest($12::text[]), unnest($13::bytea[]) FROM ids) u
		WHERE id > 0),
	arrival AS (
		INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
		SELECT * FROM (
			SELECT unnest(ids) AS id, $1, unnest($5), unnest($6) AS source_id, unnest($8::timestamptz[]) FROM ids) u
		WHERE id > 0 AND source_id <> ''),
	progress AS MATERIALIZED (
		SELECT * FROM (
			SELECT unnest(ids) AS id, unnest($9) AS key, unnest($10) AS size, unnest($14::text[]) AS state,
			       unnest($15::text[]) AS device, unnest($16::text[]) AS reason, unnest($17::text[]) AS history,
			       nullif(unnest($18::text[]), '') AS meta, unnest($19::bytea[]) AS body,
			       unnest($20::int[]) AS full_size, unnest($21::int[]) AS attempts, unnest($22::bool[]) AS holds,
			       octet_length(unnest($12)) AS meta_size FROM ids) u
		WHERE id > 0),
	pending AS (
		INSERT INTO sluice.pending (id, queue_id, key, size, meta_size, device, history, meta, body)
		SELECT id, $1, key, size, meta_size, device, history, meta, body FROM progress WHERE state = 'queued'),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		SELECT id, $1, state::sluice.state, 0, attempts, 0, full_size, device, reason, history, CASE WHEN holds THEN key END, meta, body
		FROM progress WHERE state <> 'queued'),
	field AS (
		INSERT INTO sluice.field (message_id, queue_id, name, value)
		SELECT ids[f.place], $1, f.name, f.value
		FROM ids, unnest($23::int[], $24::text[], $25::text[]) AS f (place, name, value) WHERE ids[f.place] > 0),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, processed, filtered, errored, bytes)
		SELECT $1, count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'processed'),
		       count(*) FILTER (WHERE state = 'filtered'), count(*) FILTER (WHERE state = 'errored'),
		       coalesce(sum(size) FILTER (WHERE state = 'queued'), 0)
		FROM progress HAVING count(*) > 0)
	SELECT ids, coalesce(` + lastIDSQL + `, 0), q.revision,
	       CASE WHEN q.owner <> $2 THEN pg_notify('` + hintChannel + `', q.id::text) END
	FROM ids, sluice.queue q WHERE q.id = $1`

// Store puts arrivals in a queue, in order, in one commit, and drops those
// whose source id it has seen. After an error the commit may have landed.
func (db *DB) Store(ctx context.Context, queue QueueID, arrivals []*Arrival) (*Stored, error) {
	var batch pgx.Batch
	stored := db.queueStore(&batch, queue, arrivals)
	return stored, db.send(ctx, &batch)
}

// queueStore adds the statements to a batch. The result is filled in when the batch is sent.
func (db *DB) queueStore(batch *pgx.Batch, queue QueueID, all []*Arrival) *Stored {
	rows, places := distinct(all)
	var fieldPlaces []int32
	var fieldNames, fieldValues []string
	for i, a := range rows {
		for name, value := range a.Fields {
			fieldPlaces = append(fieldPlaces, int32(i+1))
			fieldNames, fieldValues = append(fieldNames, name), append(fieldValues, value)
		}
	}

	stored := new(Stored)
	batch.Queue(`SELECT pg_advisory_xact_lock($1, $2)`, lockIntake, int32(queue))
	batch.Queue(storeSQL, int32(queue), db.node,
		column(rows, func(a *Arrival) [16]byte { return a.TraceID }),
		column(rows, func(a *Arrival) time.Time { return a.ReceivedAt }),
		column(rows, func(a *Arrival) string { return a.Source }),
		column(rows, func(a *Arrival) string { return a.SourceID }),
		column(rows, func(a *Arrival) bool { return a.InDoubt }),
		column(rows, func(a *Arrival) time.Time { return a.RememberUntil }),
		column(rows, func(a *Arrival) string { return a.Key }),
		column(rows, func(a *Arrival) int32 { return int32(len(a.Body)) }),
		column(rows, func(a *Arrival) string { return encodeFields(a.Fields) }),
		column(rows, func(a *Arrival) string { return a.Meta }),
		column(rows, func(a *Arrival) []byte { return a.Body }),
		column(rows, func(a *Arrival) string { return string(a.State) }),
		column(rows, func(a *Arrival) string { return a.Device }),
		column(rows, func(a *Arrival) string { return text(a.Reason) }),
		column(rows, func(a *Arrival) string { return a.History }),
		column(rows, func(a *Arrival) string { return a.Progress.Meta }),
		column(rows, func(a *Arrival) []byte { return a.Progress.Body }),
		column(rows, func(a *Arrival) int32 { return a.FullSize }),
		column(rows, func(a *Arrival) int32 { return a.Attempts }),
		column(rows, func(a *Arrival) bool { return a.Holds }),
		fieldPlaces, fieldNames, fieldValues,
	).QueryRow(func(row pgx.Row) error {
		var ids []int64
		if err := row.Scan(&ids, &stored.Previous, &stored.Revision, nil); err != nil {
			return err
		}
		stored.IDs, stored.Fresh = make([]int64, len(all)), make([]bool, len(all))
		for i, place := range places {
			id := ids[place]
			stored.IDs[i], stored.Fresh[i] = max(id, -id), id > 0 && rows[place] == all[i]
		}
		return nil
	})
	return stored
}

// distinct drops the arrivals that repeat an earlier one's source id, and
// gives the place of each arrival among those that remain.
func distinct(all []*Arrival) (rows []*Arrival, places []int) {
	type identity struct{ source, id string }
	seen := make(map[identity]int, len(all))
	rows, places = make([]*Arrival, 0, len(all)), make([]int, len(all))
	for i, a := range all {
		who := identity{a.Source, a.SourceID}
		place, known := seen[who]
		if !known || a.SourceID == "" {
			place = len(rows)
			seen[who], rows = place, append(rows, a)
		}
		places[i] = place
	}
	return rows, places
}

func encodeFields(fields map[string]string) string {
	if len(fields) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(fields) // a map of strings always encodes
	return string(encoded)
}
