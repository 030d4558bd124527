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

// mayKnowSQL asks in one scan whether any of the source ids that a select list gives may be known, which is far cheaper than asking for each.
func mayKnowSQL(ids string) string {
	return `EXISTS (SELECT FROM sluice.arrival WHERE hashtextextended(source_id, 0) = ANY (ARRAY(SELECT hashtextextended(` + ids + `, 0))))`
}

// These give the copy of the arrival u that the queue $1 has stored, or null.
const (
	bySourceIDSQL = `(
		SELECT message_id FROM sluice.arrival a
		WHERE hashtextextended(a.source_id, 0) = hashtextextended(u.source_id, 0) AND a.source_id = u.source_id
		  AND a.queue_id = $1 AND a.source = u.source AND a.expires_at > u.received_at LIMIT 1)`
	byTraceSQL = `(SELECT id FROM sluice.message m WHERE m.trace_id = u.trace_id AND m.received_at = u.received_at AND m.queue_id + 0 = $1 LIMIT 1)`
)

// A storing is a statement about the arrivals of an intake. It runs under the
// queue's intake lock, so ids commit in order and the look-up of source ids has no race.
//
// Each table that a statement names costs it time, with rows or without, so it
// is put together from the parts that its arrivals need. No value goes into its
// text. Arrays are unnested in select lists, which stream, where unnest in FROM
// would first copy them. A lone arrival is quicker with none.
type storing struct {
	rows []*Arrival
	sql  []byte
	args []any
	// The text of the columns that several parts need.
	id, trace, received, source, scope, sourceID, key, size, rule string
}

// newStoring begins a statement whose $1 is the queue, and whose $2 is the given value.
func newStoring(queue QueueID, second any, rows []*Arrival) *storing {
	s := &storing{rows: rows, sql: make([]byte, 0, 4096), args: append(make([]any, 0, 32), int32(queue), second)}
	s.trace = each(s, "uuid", func(a *Arrival) [16]byte { return a.TraceID })
	s.received = each(s, "timestamptz", func(a *Arrival) time.Time { return a.ReceivedAt })
	s.source = each(s, "text", func(a *Arrival) string { return a.Source })
	s.scope = s.source
	if s.any(func(a *Arrival) bool { return a.Origin.Name != "" }) {
		s.scope = each(s, "text", (*Arrival).scope)
	}
	s.sourceID = each(s, "text", func(a *Arrival) string { return a.SourceID })
	return s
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

// each adds a column of the arrivals, and returns the text that gives it in a select list.
func each[V any](s *storing, kind string, pick func(*Arrival) V) string {
	if len(s.rows) == 1 {
		return s.param(pick(s.rows[0]), kind)
	}
	return "unnest(" + s.param(column(s.rows, pick), kind+"[]") + ")"
}

func (s *storing) any(has func(*Arrival) bool) bool { return slices.ContainsFunc(s.rows, has) }

// earlier adds a subquery whose column earlier has, for each arrival, the copy of it that is stored, or null.
func (s *storing) earlier() {
	columns := s.trace + ` AS trace_id, ` + s.received + ` AS received_at, ` + s.source + ` AS source, ` + s.sourceID + ` AS source_id`
	bySourceID := bySourceIDSQL
	if s.scope != s.source {
		bySourceID = byOriginSQL
		columns += `, ` + s.scope + ` AS scope, ` + each(s, "bool", func(a *Arrival) bool { return a.Origin.Moved }) + ` AS moved`
	}
	s.add(`(SELECT CASE WHEN u.source_id <> '' THEN `)
	if len(s.rows) == 1 {
		s.add(bySourceID)
	} else {
		s.add(`CASE WHEN `, mayKnowSQL(s.sourceID), ` THEN `, bySourceID, ` END`)
	}
	if s.any(func(a *Arrival) bool { return a.InDoubt }) {
		columns += `, ` + each(s, "bool", func(a *Arrival) bool { return a.InDoubt }) + ` AS in_doubt`
		s.add(` WHEN u.in_doubt THEN ` + byTraceSQL)
	}
	s.add(` END AS earlier FROM (SELECT `, columns, `) u) u`)
}

// ids begins the statement that stores. In its array, an arrival that is stored already has the negative of its copy's id.
func (s *storing) ids() {
	const id = `coalesce(-earlier, nextval('sluice.message_id'))`
	if len(s.rows) == 1 {
		s.id = `ids[1]`
		s.add(`WITH ids AS MATERIALIZED (SELECT ARRAY[` + id + `] AS ids FROM `)
	} else {
		s.id = `unnest(ids)`
		s.add(`WITH ids AS MATERIALIZED (SELECT array_agg(` + id + `) AS ids FROM `)
	}
	s.earlier()
	s.add(`)`)
	s.key = each(s, "text", func(a *Arrival) string { return a.Key })
	s.rule = each(s, "int", func(a *Arrival) int32 { return int32(a.Rule) })
	s.size = each(s, "int", func(a *Arrival) int32 { return int32(len(a.Body)) })
}

// messages stores the arrivals as received. A parentQueue makes that queue's
// last message the parent of arrivals that could not know its id.
func (s *storing) messages(parentQueue QueueID) {
	parent := each(s, "bigint", func(a *Arrival) int64 { return a.Parent })
	if parentQueue != 0 {
		parent += ` + (SELECT id FROM sluice.message WHERE queue_id = ` + s.param(int32(parentQueue), "int") + ` ORDER BY id DESC LIMIT 1)`
	}
	var rareColumns, rareValues string
	if s.any(func(a *Arrival) bool { return a.Copies != 0 || a.Restricted || a.FinalRestricted }) {
		rareColumns = `, copies, restricted, final_restricted`
		rareValues = `, ` + each(s, "int", func(a *Arrival) int32 { return a.Copies }) +
			`, ` + each(s, "bool", func(a *Arrival) bool { return a.Restricted }) +
			`, ` + each(s, "bool", func(a *Arrival) bool { return a.FinalRestricted })
	}
	s.add(`, message AS (
		INSERT INTO sluice.message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta, body, ahead, hops, parent_id, order_rule`, rareColumns, `)
		SELECT * FROM (
			SELECT `, s.id, ` AS id, $1::int, `, s.trace, `, `, s.received, `, `, s.source, `, `, s.sourceID, `, `, s.key, `, `, s.size, `, `,
		each(s, "text", func(a *Arrival) string { return encodeFields(a.Fields) }), `, `,
		each(s, "text", (*Arrival).keptMeta), `, `,
		each(s, "bytea", (*Arrival).keptBody), `, `,
		each(s, "bool", func(a *Arrival) bool { return a.Ahead }), `, `,
		each(s, "int", func(a *Arrival) int32 { return a.Hops }), `, `, parent, `, `, s.rule, rareValues, ` FROM ids) u
		WHERE id > 0)`)
}

// sourceIDs remembers the source ids, and the business keys that are claimed.
func (s *storing) sourceIDs() {
	const into = ` AS (INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at, orphan) SELECT * FROM (SELECT `
	const from = ` FROM ids) u WHERE id > 0 AND source_id <> '')`
	if s.any(func(a *Arrival) bool { return a.SourceID != "" }) {
		s.add(`, arrival`+into, s.id, ` AS id, $1, `, s.scope, `, `, s.sourceID, ` AS source_id, `,
			each(s, "timestamptz", func(a *Arrival) time.Time { return a.RememberUntil }), `, false`+from)
	}
	if s.any(func(a *Arrival) bool { return a.DedupKey != "" }) {
		s.add(`, claim`+into, s.id, ` AS id, $1, '`+dedupSource+`', `, each(s, "text", func(a *Arrival) string { return a.DedupKey }), ` AS source_id, `,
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
	if !s.any(func(a *Arrival) bool { return !a.Untouched() }) {
		s.add(`, pending AS (
			INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, order_rule)
			SELECT * FROM (SELECT `, s.id, ` AS id, $1, `, s.received, `, `, s.key, `, `, s.size, `, `, metaSizes, `, `, s.rule, ` FROM ids) u WHERE id > 0 RETURNING size),
		tally AS (INSERT INTO sluice.tally (queue_id, queued, bytes) SELECT $1, count(*), sum(size) FROM pending HAVING count(*) > 0)`)
		return
	}
	s.add(`, progress AS MATERIALIZED (
		SELECT * FROM (
			SELECT `, s.id, ` AS id, `, s.key, ` AS key, `, s.size, ` AS size, `, s.received, ` AS since, `, metaSizes, ` AS meta_size, `, s.rule, ` AS order_rule, `,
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
		INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, order_rule, device, history, meta, body)
		SELECT id, $1, since, key, size, meta_size, order_rule, device, history, meta, body FROM progress WHERE state = 'queued'),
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
