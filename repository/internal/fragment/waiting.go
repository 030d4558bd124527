package fragment

import (
	"cmp"
	"strings"
)

// NoLimit is an id above all others.
const NoLimit = `9223372036854775807`

// freshRowsSQL is the table message with the columns that its rows would have in pending, if they are fresh.
const freshRowsSQL = `(
	SELECT id, queue_id, key, size, order_rule, received_at AS since, octet_length(meta) AS meta_size,
	       0 AS turn, 0 AS attempts, 0 AS resends, 0 AS failures, 0 AS cancels, false AS delayed, false AS woken,
	       ''::text AS device, ''::text AS reason, ''::text AS history, NULL::text AS doubt, NULL::text AS meta, NULL::bytea AS body,
	       NULL::timestamptz AS due_at, NULL::timestamptz AS woke_at,
	       NULL::bigint AS fix_position, NULL::bigint AS pace_job, NULL::bigint AS pace_gap, true AS fresh
	FROM sluice.message)`

// Waiting is a query for waiting messages of one queue, whether they are fresh or have a row in pending.
// Each text is an SQL expression, and only Queue and Columns are required.
type Waiting struct {
	Queue string
	// Columns can use those of pending, and fresh. With a Limit they must include id.
	Columns string
	// The ids are between Above and Below.
	Above, Below string
	// Key selects the messages of one key, through an index. No message has the empty key.
	Key string
	// Where is a further condition. Without a Key, it must choose between delayed and NOT delayed.
	Where string
	// With a Limit, the rows are in order of id.
	Limit       string
	NewestFirst bool
}

// SQL returns the query, in parentheses.
func (w Waiting) SQL() string {
	return `(` + w.pendingSQL() + ` UNION ALL ` + w.FreshSQL() + w.end(`id`) + `)`
}

func (w Waiting) pendingSQL() string {
	table := `sluice.pending`
	if w.Key == "" && w.Where == "" {
		table = AllPendingSQL
	}
	query := `(SELECT ` + w.Columns + ` FROM (SELECT *, false AS fresh FROM ` + table + ` t) w
		WHERE queue_id = ` + w.Queue + ` AND id > ` + w.above() + ` AND id < ` + w.below() + ` AND ` + cmp.Or(w.Where, `true`)
	if w.Key == "" {
		return query + w.end(`id`) + `)`
	}
	// The key is compared as a range and not with =, so that only the index of keys can give the order.
	return query + ` AND key <> '' AND key >= ` + w.Key + ` AND key <= ` + w.Key + w.end(`key`, `id`) + `)`
}

// FreshSQL is [Waiting.SQL] for only the fresh messages.
func (w Waiting) FreshSQL() string {
	index := `queue_id = ` + w.Queue
	if w.Key != "" {
		index = `queue_id + 0 = ` + w.Queue + ` AND key <> '' AND key = ` + w.Key
	}
	return `(
		WITH fresh AS MATERIALIZED (SELECT sluice.fresh_ids(` + w.Queue + `, ` + w.above() + `, ` + w.below() + `) AS ids)
		SELECT ` + w.Columns + ` FROM ` + freshRowsSQL + ` w
		WHERE ` + index + ` AND id >= (SELECT lower(ids) FROM fresh) AND id < (SELECT upper(ids) FROM fresh)
		  AND id <@ (SELECT ids FROM fresh) AND ` + cmp.Or(w.Where, `true`) + w.end(`id`) + `)`
}

func (w Waiting) above() string { return cmp.Or(w.Above, `0`) }
func (w Waiting) below() string { return cmp.Or(w.Below, NoLimit) }

// end returns the order by some columns, and the limit.
func (w Waiting) end(columns ...string) string {
	if w.Limit == "" {
		return ` OFFSET 0`
	}
	direction := ` ASC`
	if w.NewestFirst {
		direction = ` DESC`
	}
	return ` ORDER BY ` + strings.Join(columns, direction+`, `) + direction + ` LIMIT ` + w.Limit
}

// QueuedSQL returns a subquery with some columns of the first queued messages of a queue, in order of id.
func QueuedSQL(queue, columns, limit string) string {
	return Waiting{Queue: queue, Columns: columns, Where: `NOT delayed`, Limit: limit}.SQL()
}

// FirstQueuedSQL returns a subquery with the id, key, pace and position of the first queued messages of a queue, in the
// order in which they run. Both arguments are SQL expressions.
func FirstQueuedSQL(queue, limit string) string {
	const columns = `id, key, pace_job, pace_gap, `
	others := Waiting{Queue: queue, Columns: columns + `id AS position`, Where: `NOT delayed AND fix_position IS NULL`, Limit: limit}
	return `(` + others.SQL() + `
		UNION ALL
		(SELECT ` + columns + `fix_position FROM sluice.pending
		 WHERE queue_id = ` + queue + ` AND NOT delayed AND fix_position IS NOT NULL ORDER BY fix_position LIMIT ` + limit + `)
		ORDER BY position LIMIT ` + limit + `)`
}

// FirstOfKeySQL returns a subquery with the id of a key's first waiting message above an id. condition is for its row in pending.
// Unlike [Waiting], it checks each message by itself. That is cheaper if it runs for many keys.
func FirstOfKeySQL(queue, key, above, condition string) string {
	w := Waiting{Queue: queue, Columns: `id`, Key: key, Above: above, Where: condition, Limit: `1`}
	return `(` + w.pendingSQL() + ` UNION ALL (
		SELECT id FROM sluice.message candidate
		WHERE queue_id + 0 = ` + queue + ` AND key <> '' AND key = ` + key + ` AND id > (SELECT greatest(` + above + `, sluice.watermark_of(` + queue + `)))
		  AND (SELECT NOT EXISTS (SELECT FROM ` + AllPendingSQL + ` w WHERE queue_id = m.queue_id AND id = m.id OFFSET 0)
		              AND NOT EXISTS ` + RunOfSQL + `
		       FROM (SELECT candidate.queue_id, candidate.id) m)
		ORDER BY id LIMIT 1) ORDER BY id LIMIT 1)`
}

// KeyWaitsSQL returns a condition that is true if a message of a queue waits under a key.
func KeyWaitsSQL(queue, key string) string {
	return `(SELECT true FROM ` + FirstOfKeySQL(queue, key, `0`, `true`) + ` w) IS NOT NULL`
}

// WaitingSinceSQL is when the longest wait among the queued messages of the queue q began, or null. A wait begins when
// a message is received or requeued, and again when a delay ends.
//
// It normally reads only the first message. One that is back from a delay comes before others that may have waited
// longer, so it then reads the first 1,000.
var WaitingSinceSQL = `(
	SELECT CASE WHEN first.woke_at IS NULL THEN first.since ELSE (
		SELECT min(coalesce(woke_at, since)) FROM ` + QueuedSQL(`q.id`, `id, woke_at, since`, `1000`) + ` p) END
	FROM ` + QueuedSQL(`q.id`, `id, woke_at, since`, `1`) + ` first)`
