package repository

import (
	"slices"
	"strconv"
	"time"
)

// lastIDSQL is the highest id in the queue $1.
const lastIDSQL = `(SELECT id FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT 1)`

// storedSQL gives the last id of the queue q, which is $1, and its revision. It wakes an owner other than the node $2.
const storedSQL = `coalesce(` + lastIDSQL + `, 0), q.revision, CASE WHEN q.owner <> $2 THEN pg_notify('` + hintChannel + `', q.id::text) END`

// earlierSQL is a subquery that gives, for each arrival, the copy of it that
// the queue $1 has stored, or null. It takes [identities] as $3 to $7. One scan
// first asks whether any source id may be known, which is far cheaper than asking for each.
const earlierSQL = `(
	SELECT CASE
		WHEN u.source_id <> '' THEN CASE WHEN EXISTS (
			SELECT FROM sluice.arrival WHERE hashtextextended(source_id, 0) = ANY (ARRAY(SELECT hashtextextended(unnest($6::text[]), 0))))
		THEN (
			SELECT message_id FROM sluice.arrival a
			WHERE hashtextextended(a.source_id, 0) = hashtextextended(u.source_id, 0) AND a.source_id = u.source_id
			  AND a.queue_id = $1 AND a.source = u.source AND a.expires_at > u.received_at LIMIT 1) END
		WHEN u.in_doubt THEN (
			SELECT id FROM sluice.message m
			WHERE m.trace_id = u.trace_id AND m.received_at = u.received_at AND m.queue_id + 0 = $1 LIMIT 1)
		END AS earlier
	FROM (SELECT unnest($3::uuid[]) AS trace_id, unnest($4::timestamptz[]) AS received_at, unnest($5::text[]) AS source,
	             unnest($6::text[]) AS source_id, unnest($7::bool[]) AS in_doubt) u OFFSET 0)`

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

// A storing is the statement that stores an intake. It runs under the queue's
// intake lock, so ids commit in order and the look-up of source ids has no race.
//
// Each table that a statement names costs it time, with rows or without, so it
// is put together from the parts that its arrivals need. No value goes into its
// text. Arrays are unnested in select lists, which stream, where unnest in FROM would first copy them.
type storing struct {
	rows []*Arrival
	sql  []byte
	args []any
}

func (s *storing) add(parts ...string) {
	for _, part := range parts {
		s.sql = append(s.sql, part...)
	}
}

// param adds an argument, and returns its place in the text.
func (s *storing) param(value any, kind string) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args)) + "::" + kind
}

// each adds a column of the arrivals, and returns the text that unnests it.
func each[V any](s *storing, kind string, pick func(*Arrival) V) string {
	return "unnest(" + s.param(column(s.rows, pick), kind+"[]") + ")"
}

func (s *storing) any(has func(*Arrival) bool) bool { return slices.ContainsFunc(s.rows, has) }

// newStoring begins a statement. In ids, an arrival that is stored already has the negative of its copy's.
func newStoring(queue QueueID, node int64, rows []*Arrival) *storing {
	s := &storing{rows: rows, sql: make([]byte, 0, 4096), args: append([]any{int32(queue), node}, identities(rows)...)}
	s.args = append(s.args, column(rows, func(a *Arrival) string { return a.Key }), column(rows, func(a *Arrival) int32 { return int32(len(a.Body)) }))
	s.add(`WITH ids AS MATERIALIZED (
		SELECT array_agg(coalesce(-earlier, nextval('sluice.message_id'))) AS ids FROM ` + earlierSQL + ` u)`)
	return s
}

// The columns that every statement has, besides the [identities].
const (
	keysSQL  = `unnest($8::text[])`
	sizesSQL = `unnest($9::int[])`
)

// messages stores the arrivals as received. A parentQueue makes that queue's
// last message the parent of arrivals that could not know its id.
func (s *storing) messages(parentQueue QueueID) {
	parent := each(s, "bigint", func(a *Arrival) int64 { return a.Parent })
	if parentQueue != 0 {
		parent += ` + (SELECT id FROM sluice.message WHERE queue_id = ` + s.param(int32(parentQueue), "int") + ` ORDER BY id DESC LIMIT 1)`
	}
	s.add(`, message AS (
		INSERT INTO sluice.message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta, body, ahead, hops, parent_id)
		SELECT * FROM (
			SELECT unnest(ids) AS id, $1::int, unnest($3), unnest($4), unnest($5), unnest($6), `+keysSQL+`, `+sizesSQL+`, `,
		each(s, "text", func(a *Arrival) string { return encodeFields(a.Fields) }), `, `,
		each(s, "text", func(a *Arrival) string { return a.Meta }), `, `,
		each(s, "bytea", (*Arrival).keptBody), `, `,
		each(s, "bool", func(a *Arrival) bool { return a.Ahead }), `, `,
		each(s, "int", func(a *Arrival) int32 { return a.Hops }), `, `, parent, ` FROM ids) u
		WHERE id > 0)`)
}

// sourceIDs remembers the source ids, and the business keys that are claimed.
func (s *storing) sourceIDs() {
	const into = ` AS (INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at, orphan) SELECT * FROM (SELECT unnest(ids) AS id, $1, `
	const from = ` FROM ids) u WHERE id > 0 AND source_id <> '')`
	if s.any(func(a *Arrival) bool { return a.SourceID != "" }) {
		s.add(`, arrival`+into+`unnest($5), unnest($6) AS source_id, `, each(s, "timestamptz", func(a *Arrival) time.Time { return a.RememberUntil }), `, false`+from)
	}
	if s.any(func(a *Arrival) bool { return a.DedupKey != "" }) {
		s.add(`, claim`+into+`'`+dedupSource+`', `, each(s, "text", func(a *Arrival) string { return a.DedupKey }), ` AS source_id, `,
			each(s, "timestamptz", func(a *Arrival) time.Time { return a.DedupUntil }), `, true`+from)
	}
}

func (s *storing) fields() {
	var places []int32
	var names, values []string
	for i, a := range s.rows {
		for name, value := range a.Fields {
			places, names, values = append(places, int32(i+1)), append(names, name), append(values, value)
		}
	}
	if places != nil {
		s.add(`, field AS (
			INSERT INTO sluice.field (message_id, queue_id, name, value) SELECT ids[place], $1, name, value FROM (
				SELECT ids, unnest(`, s.param(places, "int[]"), `) AS place, unnest(`, s.param(names, "text[]"), `) AS name, unnest(`, s.param(values, "text[]"), `) AS value FROM ids) u
			WHERE ids[place] > 0)`)
	}
}

// progress gives each message its row in pending or in outcome, and counts it.
func (s *storing) progress() {
	metaSizes := each(s, "int", func(a *Arrival) int32 { return int32(len(a.Meta)) })
	if !s.any(func(a *Arrival) bool {
		return !a.Untouched()
	}) {
		s.add(`, pending AS (
			INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size)
			SELECT * FROM (SELECT unnest(ids) AS id, $1, unnest($4), `+keysSQL+`, `+sizesSQL+`, `, metaSizes, ` FROM ids) u WHERE id > 0 RETURNING size),
		tally AS (INSERT INTO sluice.tally (queue_id, queued, bytes) SELECT $1, count(*), sum(size) FROM pending HAVING count(*) > 0)`)
		return
	}
	s.add(`, progress AS MATERIALIZED (
		SELECT * FROM (
			SELECT unnest(ids) AS id, `+keysSQL+` AS key, `+sizesSQL+` AS size, unnest($4) AS since, `, metaSizes, ` AS meta_size, `,
		each(s, "text", func(a *Arrival) string { return string(a.State) }), ` AS state, `,
		each(s, "text", func(a *Arrival) string { return a.Device }), ` AS device, `,
		each(s, "text", func(a *Arrival) string { return text(a.Reason) }), ` AS reason, `,
		each(s, "text", func(a *Arrival) string { return a.History }), ` AS history, nullif(`,
		each(s, "text", func(a *Arrival) string { return a.Progress.Meta }), `, '') AS meta, `,
		each(s, "bytea", func(a *Arrival) []byte { return a.Progress.Body }), ` AS body, `,
		each(s, "int", func(a *Arrival) int32 { return a.FullSize }), ` AS full_size, `,
		each(s, "int", func(a *Arrival) int32 { return a.Attempts }), ` AS attempts, `,
		each(s, "bool", func(a *Arrival) bool { return a.Holds }), ` AS holds FROM ids) u
		WHERE id > 0),
	pending AS (
		INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, device, history, meta, body)
		SELECT id, $1, since, key, size, meta_size, device, history, meta, body FROM progress WHERE state = 'queued'),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		SELECT id, $1, state::sluice.state, 0, attempts, 0, full_size, device, reason, history, CASE WHEN holds THEN key END, meta, body
		FROM progress WHERE state <> 'queued'),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, processed, filtered, errored, bytes)
		SELECT $1, count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'processed'),
		       count(*) FILTER (WHERE state = 'filtered'), count(*) FILTER (WHERE state = 'errored'),
		       coalesce(sum(size) FILTER (WHERE state = 'queued'), 0)
		FROM progress HAVING count(*) > 0)`)
}

// end returns the statement.
func (s *storing) end(mustBeNew bool) string {
	s.add(`
	SELECT ids, `+storedSQL+`, CASE WHEN `, s.param(mustBeNew, "bool"), ` AND ids[1] < 0 THEN `+refuseStale+` END
	FROM ids, sluice.queue q WHERE q.id = $1`)
	return string(s.sql)
}
