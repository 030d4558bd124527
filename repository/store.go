package repository

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// An Arrival is a message on its way into a queue.
type Arrival struct {
	TraceID    [16]byte
	ReceivedAt time.Time
	// Source is the name of the device that brought the message, if one did.
	Source string
	// Ahead says that the devices ahead of the queue are part of its way.
	Ahead bool
	// Parent is the message that handed this one over, and Hops counts the branches on its way.
	Parent int64
	Hops   int32
	// SourceID, Key, DedupKey and the values of Fields are labels: see [Label].
	SourceID string
	Key      string
	Fields   map[string]string
	// RememberUntil is how long SourceID makes another arrival a duplicate.
	RememberUntil time.Time
	// DedupKey, unless empty, is a business key that the message claims until DedupUntil.
	DedupKey   string
	DedupUntil time.Time
	Meta       string
	Body       []byte
	// Progress is what became of the message ahead of the queue.
	Progress
	// InDoubt says that an earlier try to store it may have been committed.
	InDoubt bool
}

// An Intake is what one commit puts in one queue, in order.
type Intake struct {
	Queue    QueueID
	Arrivals []*Arrival
	// Quota and ServerQuota must still hold afterwards, or the commit fails
	// with a [FullError]. Alone lets the arrivals in anyway where nothing waits.
	Quota, ServerQuota Quota
	Alone              bool
	// Stored is filled in by the commit.
	Stored Stored
}

// Stored is the result of an [Intake].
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

// earlierSQL is a subquery that gives, for each arrival, the copy of it that
// the queue $1 has stored, or null. It takes [identities] as $3 to $7.
const earlierSQL = `(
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
		AS u (trace_id, received_at, source, source_id, in_doubt) OFFSET 0)`

// identities are the columns by which arrivals are known again.
func identities(rows []*Arrival) []any {
	return []any{
		column(rows, func(a *Arrival) [16]byte { return a.TraceID }),
		column(rows, func(a *Arrival) time.Time { return a.ReceivedAt }),
		column(rows, func(a *Arrival) string { return a.Source }),
		column(rows, func(a *Arrival) string { return a.SourceID }),
		column(rows, func(a *Arrival) bool { return a.InDoubt }),
	}
}

// storeSQL runs under the queue's intake lock, so ids commit in order and the
// look-up of source ids has no race. Bodies are unnested in a select list,
// which streams, where unnest in FROM would first copy them all.
const storeSQL = `
	WITH ids AS MATERIALIZED (
		SELECT array_agg(coalesce(-earlier, nextval('sluice.message_id'))) AS ids FROM ` + earlierSQL + ` u),
	message AS (
		INSERT INTO sluice.message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta, body, ahead, hops, parent_id)
		SELECT * FROM (
			SELECT unnest(ids) AS id, $1::int, unnest($3), unnest($4), unnest($5), unnest($6), unnest($9::text[]),
			       unnest($10::int[]), unnest($11::text[]), unnest($12::text[]), unnest($13::bytea[]), unnest($26::bool[]),
			       unnest($27::int[]), unnest($28::bigint[]) + coalesce((SELECT id FROM sluice.message WHERE queue_id = $29 ORDER BY id DESC LIMIT 1), 0)
			FROM ids) u
		WHERE id > 0),
	arrival AS (
		INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at, orphan)
		SELECT * FROM (
			SELECT unnest(ids) AS id, $1, unnest($5), unnest($6) AS source_id, unnest($8::timestamptz[]), false FROM ids
			UNION ALL
			SELECT unnest(ids), $1, '` + dedupSource + `', unnest($30::text[]), unnest($31::timestamptz[]), true FROM ids WHERE $30 IS NOT NULL) u
		WHERE id > 0 AND source_id <> ''),
	progress AS MATERIALIZED (
		SELECT * FROM (
			SELECT unnest(ids) AS id, unnest($9) AS key, unnest($10) AS size, unnest($4) AS since, unnest($14::text[]) AS state,
			       unnest($15::text[]) AS device, unnest($16::text[]) AS reason, unnest($17::text[]) AS history,
			       nullif(unnest($18::text[]), '') AS meta, unnest($19::bytea[]) AS body,
			       unnest($20::int[]) AS full_size, unnest($21::int[]) AS attempts, unnest($22::bool[]) AS holds,
			       octet_length(unnest($12)) AS meta_size FROM ids) u
		WHERE id > 0),
	pending AS (
		INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, device, history, meta, body)
		SELECT id, $1, since, key, size, meta_size, device, history, meta, body FROM progress WHERE state = 'queued'),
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
	       CASE WHEN q.owner <> $2 THEN pg_notify('` + hintChannel + `', q.id::text) END,
	       CASE WHEN $32 AND ids[1] < 0 THEN ` + refuseStale + ` END
	FROM ids, sluice.queue q WHERE q.id = $1`

// Store carries out an intake in one commit, and drops the arrivals whose
// source id it has seen. With successors, the intake is of one message that
// hands them over, and fails with [ErrStale] if that is stored already. After
// an error that this package does not name, the commit may have landed.
func (db *DB) Store(ctx context.Context, in *Intake, successors ...*Intake) error {
	var batch pgx.Batch
	queueLocks(&batch, append([]*Intake{in}, successors...))
	db.queueStore(&batch, in, 0, len(successors) > 0)
	for _, next := range successors {
		db.queueStore(&batch, next, in.Queue, false)
	}
	return refusal(db.send(ctx, &batch))
}

// queueLocks takes the locks that the intakes need, in one order for all, ahead of any other lock.
func queueLocks(batch *pgx.Batch, intakes []*Intake) {
	if slices.ContainsFunc(intakes, func(in *Intake) bool { return in.ServerQuota.Applies() }) {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, 0)`, lockServerQuota)
	}
	queues := column(intakes, func(in *Intake) int32 { return int32(in.Queue) })
	slices.Sort(queues)
	for _, queue := range queues {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, $2)`, lockIntake, queue)
	}
}

// queueStore adds an intake's statements to a batch. A parentQueue makes that
// queue's last message the parent of arrivals that could not know its id.
func (db *DB) queueStore(batch *pgx.Batch, in *Intake, parentQueue QueueID, mustBeNew bool) {
	all := in.Arrivals
	rows, places := distinct(all)
	var fieldPlaces []int32
	var fieldNames, fieldValues, held []string
	for i, a := range rows {
		if a.Holds {
			held = append(held, a.Key)
		}
		for name, value := range a.Fields {
			fieldPlaces = append(fieldPlaces, int32(i+1))
			fieldNames, fieldValues = append(fieldNames, name), append(fieldValues, value)
		}
	}
	dedupKeys, dedupUntil := queueDedupCheck(batch, in.Queue, rows)
	queueQuotaCheck(batch, in, rows)
	if held != nil {
		batch.Queue(rereadSQL, int32(in.Queue), held)
	}

	stored := &in.Stored
	batch.Queue(storeSQL, slices.Concat([]any{int32(in.Queue), db.node}, identities(rows), []any{
		column(rows, func(a *Arrival) time.Time { return a.RememberUntil }),
		column(rows, func(a *Arrival) string { return a.Key }),
		column(rows, func(a *Arrival) int32 { return int32(len(a.Body)) }),
		column(rows, func(a *Arrival) string { return encodeFields(a.Fields) }),
		column(rows, func(a *Arrival) string { return a.Meta }),
		column(rows, (*Arrival).keptBody),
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
		column(rows, func(a *Arrival) bool { return a.Ahead }),
		column(rows, func(a *Arrival) int32 { return a.Hops }),
		column(rows, func(a *Arrival) int64 { return a.Parent }),
		int32(parentQueue), dedupKeys, dedupUntil, mustBeNew,
	})...).QueryRow(func(row pgx.Row) error {
		var ids []int64
		if err := row.Scan(&ids, &stored.Previous, &stored.Revision, nil, nil); err != nil {
			return err
		}
		stored.IDs, stored.Fresh = make([]int64, len(all)), make([]bool, len(all))
		for i, place := range places {
			id := ids[place]
			stored.IDs[i], stored.Fresh[i] = max(id, -id), id > 0 && rows[place] == all[i]
		}
		return nil
	})
}

func (a *Arrival) keptBody() []byte {
	if a.Erases {
		return nil
	}
	return a.Body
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
