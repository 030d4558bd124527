package messages

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// lastIDSQL is the highest id in the queue $1.
const lastIDSQL = `(SELECT id FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT 1)`

// insertResultSQL returns three columns for the queue $1, whose row is q: the highest message id before this
// statement, the revision, and the result of pg_notify. It notifies the owner only if the owner is not this node ($2).
const insertResultSQL = `coalesce(` + lastIDSQL + `, 0), q.revision,
	CASE WHEN q.owner <> $2 THEN pg_notify('` + fragment.HintChannel + `', q.id::text) END`

// anyKnownSQL returns a condition that is true if some queue may know any of the source ids that the expression
// ids gives. It takes one scan of each index, which is far cheaper than one for each id.
func anyKnownSQL(ids string) string {
	return `(SELECT EXISTS (SELECT FROM sluice.known_id WHERE sluice.source_hash(source_id) = ANY (hashes))
		FROM (SELECT array_agg(sluice.source_hash(id)) AS hashes FROM (SELECT ` + ids + ` AS id) u) h)`
}

// bySourceIDSQL gives the id of the copy of the new message u that the queue $1 has already stored, or null.
const bySourceIDSQL = `(
	SELECT message_id FROM sluice.known_id a
	WHERE sluice.source_hash(a.source_id) = sluice.source_hash(u.source_id) AND a.source_id = u.source_id
	  AND a.queue_id = $1 AND a.source = u.source AND a.expires_at > u.received_at LIMIT 1)`

// byTraceSQL is [bySourceIDSQL] for a message without a source id, which is found by its trace id and time.
var byTraceSQL = `(SELECT id FROM ` + fragment.InTraceSQL(`id, queue_id, received_at`, `u.trace_id`, `AND received_at = u.received_at OFFSET 0`) + ` m
	WHERE m.received_at = u.received_at AND m.queue_id + 0 = $1 LIMIT 1)`

// An insertStatement builds a statement about the messages of an [Insert]. The statement runs under the advisory lock
// for inserts into the queue, so ids are committed in order and no other commit can add a source id meanwhile.
//
// Each table that a statement names costs time, even if it gets no rows. So the statement has only the parts that its
// messages need. Each CTE is named after its table, except ids, claim, progress and grouped. In full the statement is:
//
//   - ids: a new id for each message, or the negated id of its earlier copy
//   - message, piece, claim, field: the rows of the messages whose ids are positive
//   - pending, outcome: the progress of those that are not fresh
//   - tally: the change to the counts
//   - grouped, part_range, split: the splits that they belong to
//   - the final SELECT, which returns the ids
//
// Values are always parameters, and never part of the text. For several messages each column is an array. It is
// unnested in a select list, which streams, whereas unnest in FROM would first copy it. For a single message each
// column is a plain value, which is faster.
type insertStatement struct {
	rows []*record.Message
	sql  []byte
	args []any
	// These are the SQL expressions of the columns that several parts use.
	// sender goes in message.source. scope is the sender with its origin, as in known_id.source.
	id, trace, received, sender, scope, sourceID, key, size, rule string
}

// newInsertStatement begins a statement in which $1 is the queue's id.
// The caller chooses $2, with param2. For an insert it is this node's id.
func newInsertStatement(queue record.QueueID, param2 any, rows []*record.Message) *insertStatement {
	s := &insertStatement{rows: rows, sql: make([]byte, 0, 6144), args: append(make([]any, 0, 32), int32(queue), param2)}
	s.trace = column(s, "uuid", func(m *record.Message) [16]byte { return m.TraceID })
	s.received = column(s, "timestamptz", func(m *record.Message) time.Time { return m.ReceivedAt })
	s.sender = column(s, "text", func(m *record.Message) string { return string(m.Sender) })
	s.scope = s.sender
	if s.anyRow(func(m *record.Message) bool { return m.Origin.Name != "" }) {
		s.scope = column(s, "text", scopeOf)
	}
	s.sourceID = column(s, "text", func(m *record.Message) string { return m.SourceID })
	return s
}

// write appends SQL text.
func (s *insertStatement) write(parts ...string) {
	for _, part := range parts {
		s.sql = append(s.sql, part...)
	}
}

// param adds an argument of the SQL type kind, and returns its placeholder.
func (s *insertStatement) param(value any, kind string) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args)) + "::" + kind
}

// column adds an argument with one value for each message, and returns the expression that gives those values in a
// select list.
func column[V any](s *insertStatement, kind string, pick func(*record.Message) V) string {
	if len(s.rows) == 1 {
		return s.param(pick(s.rows[0]), kind)
	}
	return "unnest(" + s.param(pg.Column(s.rows, pick), kind+"[]") + ")"
}

// anyRow reports whether has is true for any of the messages.
func (s *insertStatement) anyRow(has func(*record.Message) bool) bool {
	return slices.ContainsFunc(s.rows, has)
}

// writeEarlierCopies writes a subquery with one row for each message. Its column earlier is the id of the copy that is
// already stored, or null.
func (s *insertStatement) writeEarlierCopies() {
	columns := s.trace + ` AS trace_id, ` + s.received + ` AS received_at, ` + s.sender + ` AS source, ` + s.sourceID + ` AS source_id`
	bySourceID := bySourceIDSQL
	if s.scope != s.sender {
		bySourceID = byOriginSQL
		columns += `, ` + s.scope + ` AS scope, ` + column(s, "bool", func(m *record.Message) bool { return m.Origin.Moved }) + ` AS moved`
	}
	s.write(`(SELECT CASE WHEN u.source_id <> '' THEN `)
	if len(s.rows) == 1 {
		s.write(bySourceID)
	} else {
		s.write(`CASE WHEN `, anyKnownSQL(s.sourceID), ` THEN `, bySourceID, ` END`)
	}
	if s.anyRow(func(m *record.Message) bool { return m.MaybeStored }) {
		columns += `, ` + column(s, "bool", func(m *record.Message) bool { return m.MaybeStored }) + ` AS maybe_stored`
		s.write(` WHEN u.maybe_stored THEN ` + byTraceSQL)
	}
	s.write(` END AS earlier FROM (SELECT `, columns, `) u) u`)
}

// writeIDs begins the statement with the CTE ids, whose one row has an array with an id for each message. A message
// that is already stored gets the negated id of its copy, and the later parts skip it.
func (s *insertStatement) writeIDs() {
	const id = `coalesce(-earlier, nextval('sluice.message_id'))`
	if len(s.rows) == 1 {
		s.id = `ids[1]`
		s.write(`WITH ids AS MATERIALIZED (SELECT ARRAY[` + id + `] AS ids FROM `)
	} else {
		s.id = `unnest(ids)`
		s.write(`WITH ids AS MATERIALIZED (SELECT array_agg(` + id + `) AS ids FROM `)
	}
	s.writeEarlierCopies()
	s.write(`)`)
	s.key = column(s, "text", func(m *record.Message) string { return m.Key })
	s.rule = column(s, "int", func(m *record.Message) int32 { return int32(m.OrderRule) })
	s.size = column(s, "int", func(m *record.Message) int32 { return int32(len(m.Body)) })
}

// writeMessages writes the CTE that stores the messages as they were received. See [insertOptions] for parentQueue.
// The column ahead stores [record.Message.RunsPreQueue].
func (s *insertStatement) writeMessages(parentQueue record.QueueID) {
	parent := column(s, "bigint", func(m *record.Message) int64 { return m.Parent })
	if parentQueue != 0 {
		queue := s.param(int32(parentQueue), "int")
		// Parent is 0 here, so the sum is the id from the subquery.
		parent += ` + (SELECT id FROM sluice.message WHERE queue_id = ` + queue + ` ORDER BY id DESC LIMIT 1)`
	}
	columns := `id, queue_id, trace_id, received_at, source, source_id, key, size, parent_id, order_rule`
	values := strings.Join([]string{s.id + ` AS id`, `$1::int`, s.trace, s.received, s.sender, s.sourceID, s.key, s.size, parent, s.rule}, `, `)
	add := func(name, value string) {
		columns += `, ` + name
		values += `, ` + value
	}
	add(`fields`, column(s, "text", func(m *record.Message) string { return encodeFields(m.Fields) }))
	add(`meta`, column(s, "text", metaToStore))
	add(`body`, column(s, "bytea", func(m *record.Message) []byte { return firstPiece(bodyToStore(m)) }))
	add(`ahead`, column(s, "bool", func(m *record.Message) bool { return m.RunsPreQueue }))
	add(`remember_until`, column(s, "timestamptz", func(m *record.Message) time.Time { return m.RememberUntil }))
	// The remaining columns often keep their defaults.
	if s.scope != s.sender {
		add(`origin`, `nullif(`+column(s, "text", func(m *record.Message) string { return m.Origin.Name })+`, '')`)
	}
	if s.anyRow(func(m *record.Message) bool { return m.Hops != 0 || m.LoopFanOut != 0 }) {
		add(`hops`, `nullif(`+column(s, "int", func(m *record.Message) int32 { return m.Hops })+`, 0)`)
		add(`copies`, `nullif(`+column(s, "int", func(m *record.Message) int32 { return m.LoopFanOut })+`, 0)`)
	}
	if s.anyRow(func(m *record.Message) bool { return m.Restricted || m.FinalRestricted }) {
		add(`restricted`, column(s, "bool", func(m *record.Message) bool { return m.Restricted }))
		add(`final_restricted`, column(s, "bool", func(m *record.Message) bool { return m.FinalRestricted }))
	}
	s.write(`, message AS (
		INSERT INTO sluice.message (`, columns, `) SELECT * FROM (SELECT `, values, ` FROM ids) u WHERE id > 0 RETURNING size)`)
}

// writePieces writes the CTE that stores the rest of the large bodies. Its column nth is a message's position in ids, from 1.
func (s *insertStatement) writePieces() {
	var positions, starts []int32
	var pieces [][]byte
	for i, m := range s.rows {
		for start, piece := range laterPieces(bodyToStore(m)) {
			positions = append(positions, int32(i+1))
			starts = append(starts, start)
			pieces = append(pieces, piece)
		}
	}
	if positions != nil {
		s.write(`, piece AS (
			INSERT INTO sluice.piece (id, queue_id, start, bytes) SELECT ids[nth], $1, start, bytes FROM (
				SELECT ids, unnest(`, s.param(positions, "int[]"), `) AS nth,
				       unnest(`, s.param(starts, "int[]"), `) AS start,
				       unnest(`, s.param(pieces, "bytea[]"), `) AS bytes FROM ids) u
			WHERE ids[nth] > 0)`)
	}
}

// writeDedupKeys writes the CTE that remembers the messages' dedup keys.
func (s *insertStatement) writeDedupKeys() {
	if !s.anyRow(func(m *record.Message) bool { return m.DedupKey != "" }) {
		return
	}
	key := column(s, "text", func(m *record.Message) string { return m.DedupKey })
	until := column(s, "timestamptz", func(m *record.Message) time.Time { return m.DedupUntil })
	s.write(`, claim AS (
		INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
		SELECT * FROM (SELECT `, s.id, ` AS id, $1, '`+DedupSource+`', `, key, ` AS key, `, until, ` FROM ids) u WHERE id > 0 AND key <> '')`)
}

// writeFields writes the CTE that indexes the messages' fields. Its column nth is a message's position in ids, from
// 1.
func (s *insertStatement) writeFields() {
	var positions []int32
	var names, values []string
	for i, m := range s.rows {
		for name, value := range m.Fields {
			positions = append(positions, int32(i+1))
			names = append(names, name)
			values = append(values, value)
		}
	}
	if positions != nil {
		s.write(`, field AS (
			INSERT INTO sluice.field (message_id, queue_id, name, value) SELECT ids[nth], $1, name, value FROM (
				SELECT ids, unnest(`, s.param(positions, "int[]"), `) AS nth,
				       unnest(`, s.param(names, "text[]"), `) AS name,
				       unnest(`, s.param(values, "text[]"), `) AS value FROM ids) u
			WHERE ids[nth] > 0)`)
	}
}

// These count the new messages of an insert: if all are fresh, and otherwise.
var (
	tallyFreshSQL    = fragment.TallySQL(`SELECT '', 'queued', count(*), sum(size) FROM message HAVING count(*) > 0`, fragment.ByAttempt)
	tallyProgressSQL = fragment.TallyEachSQL(`SELECT '', state, size FROM progress`, fragment.ByAttempt)
)

// writeProgress writes the CTEs that count the messages, and give those that are not fresh a row in pending or in outcome.
func (s *insertStatement) writeProgress() {
	if !s.anyRow(func(m *record.Message) bool { return !m.Untouched() }) {
		s.write(`, tally AS (`, tallyFreshSQL, `)`)
		return
	}
	fresh := column(s, "bool", (*record.Message).Untouched)
	metaSizes := column(s, "int", func(m *record.Message) int32 { return int32(len(m.Meta)) })
	state := column(s, "text", func(m *record.Message) string { return string(m.State) })
	device := column(s, "text", func(m *record.Message) string { return m.Device })
	reason := column(s, "text", func(m *record.Message) string { return record.ValidText(m.Reason) })
	history := column(s, "text", func(m *record.Message) string { return m.History })
	meta := column(s, "text", func(m *record.Message) string { return m.FinalMeta })
	body := column(s, "bytea", func(m *record.Message) []byte { return m.FinalBody })
	fullSize := column(s, "int", func(m *record.Message) int32 { return m.FullSize })
	attempts := column(s, "int", func(m *record.Message) int32 { return m.Attempts })
	holds := column(s, "bool", func(m *record.Message) bool { return m.HoldsKey })
	s.write(`, progress AS MATERIALIZED (
		SELECT * FROM (
			SELECT `, s.id, ` AS id, `, s.key, ` AS key, `, s.size, ` AS size, `, s.received, ` AS since,
			       `, metaSizes, ` AS meta_size, `, s.rule, ` AS order_rule, `, state, ` AS state, `, device, ` AS device,
			       `, reason, ` AS reason, `, history, ` AS history, nullif(`, meta, `, '') AS meta, `, body, ` AS body,
			       `, fullSize, ` AS full_size, `, attempts, ` AS attempts, `, holds, ` AS holds, `, fresh, ` AS fresh FROM ids) u
		WHERE id > 0),
	pending AS (
		INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, order_rule, device, history, meta, body)
		SELECT id, $1, since, key, size, meta_size, order_rule, device, history, meta, body FROM progress
		WHERE state = 'queued' AND NOT fresh),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		SELECT id, $1, state::sluice.state, 0, attempts, 0, full_size, device, reason, history, CASE WHEN holds THEN key END, meta, body
		FROM progress WHERE state <> 'queued'),
	tally AS (`, tallyProgressSQL, `)`)
}

// finish writes the final SELECT, and returns the whole statement. See [insertOptions] for mustBeNew.
func (s *insertStatement) finish(mustBeNew bool) string {
	s.write(`
	SELECT ids, `+insertResultSQL+`, CASE WHEN `, s.param(mustBeNew, "bool"), ` AND ids[1] < 0 THEN `+fragment.RefuseStaleSQL+` END
	FROM ids, sluice.queue q WHERE q.id = $1`)
	return string(s.sql)
}
