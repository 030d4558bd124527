package erasure

import (
	"slices"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A rule removes the value from some columns of a table. Its conditions are SQL about the row t, and may use the
// erasure's id as $1. They may also use e.field, e.short and e.number, which describe the request.
type rule struct {
	// name is what a receipt calls the rows. An erasure's position refers to it, so it is unique.
	name    string
	table   string
	columns []column
	action  action
	// only selects the rows that the rule is for. The default is all.
	only string
	// belongs selects the rows about an erased message, in which even a short value is the person's.
	belongs string
	// always selects the rows that the action applies to, whatever they contain.
	always string
	// needed selects the rows that must stay as they are. The receipt reports those that have the value.
	needed string
	// wakes gives the id of a queue whose owner must read all keys again after a change.
	wakes string
}

// An action is what a rule does to a row that mentions the value.
type action int

const (
	// replaceValue puts a placeholder where the value was.
	replaceValue action = iota
	// deleteRow deletes the row.
	deleteRow
	// clearColumn sets the rule's first column to null.
	clearColumn
	// onlyWake changes nothing but the queue that the rule wakes.
	onlyWake
)

// A column is one that may contain the value.
type column struct {
	name string
	// label says what the column holds, if that lets a short value be recognized. See [mention.Matcher.Replace].
	label string
	// sqlType is that of the column, unless it is text.
	sqlType string
	// layout is set if the column holds JSON.
	layout *mention.Layout
}

var (
	plainJSON     = mention.Layout{}
	metaLayout    = mention.Layout{Fixed: []string{"type"}, Base64: []string{"bytes"}}
	historyLayout = mention.Layout{Fixed: []string{"k", "d", "o", "p", "v", "node", "next", "from"}, Base64: []string{"body.b", "replaced.b", "req.suffix"}}
	jobLayout     = mention.Layout{
		Fixed:  []string{"k", "o", "from", "At", "action", "to", "state", "device", "split", "since", "until", "as_of"},
		Base64: []string{"contains"},
		Nested: []string{"entry"},
	}
	noticeLayout = mention.Layout{Fixed: []string{"id", "alert_id", "event", "channel", "queue", "name", "reason", "opened_at", "cleared_at"}}
)

func texts(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, column{name: name})
	}
	return columns
}

var keyColumn = []column{{name: "key", label: "key"}}

const (
	messageWaitsSQL = `EXISTS (
		SELECT FROM sluice.pending WHERE queue_id = t.queue_id AND ` + fragment.DelayedOrNotSQL + ` AND id = t.message_id OFFSET 0)`
	// notByChanceSQL leaves out the rows of other people's messages, if their ids and keys could equal the value by chance.
	notByChanceSQL = `(` + erasedMessageSQL + ` OR NOT EXISTS (
		SELECT FROM sluice.message m WHERE queue_id = t.queue_id AND id = t.message_id
		AND (e.short OR e.number AND nullif(m.fields, '')::json -> e.field IS NOT NULL) OFFSET 0))`
	isDedupKeySQL = `t.source = '` + messages.DedupSource + `'`
	// removedMessageSQL is true if the erasure has removed the whole message of the row t.
	removedMessageSQL = `EXISTS (
		SELECT FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = t.message_id AND whole AND erased_as IS NOT NULL OFFSET 0)`
)

// allRules are for all tables, except those of the messages themselves.
var allRules = slices.Concat(earlyRules, lateRules)

// earlyRules are also applied before any message is removed. They are for what the engine copies into messages:
// notes into histories, and a file's name into the summary that follows its last part.
var earlyRules = []rule{
	{name: "jobs", table: "job", columns: []column{{name: "request", layout: &jobLayout}, {name: "obstacle"}}},
	{name: "idempotency keys of jobs", table: "job", columns: texts("token"), action: clearColumn},
	{name: "commands", table: "wish", columns: []column{{name: "entry", layout: &historyLayout}}},
	{name: "file names", table: "split", columns: texts("file_name")},
}

// lateRules are applied only after the messages are removed.
var lateRules = []rule{
	// A dedup key may be a digest of the value, so all those of removed messages are deleted.
	{
		name: "dedup keys", table: "arrival", columns: []column{{name: "source_id", label: "key"}}, action: deleteRow,
		only: isDedupKeySQL + ` AND ` + notByChanceSQL, belongs: erasedMessageSQL, always: removedMessageSQL, needed: messageWaitsSQL,
	},
	// The other source ids of removed messages stay, so that a redelivery is not stored again.
	{
		name: "source ids", table: "arrival", columns: texts("source_id"), action: deleteRow,
		only: `NOT ` + isDedupKeySQL + ` AND ` + notByChanceSQL, belongs: erasedMessageSQL, needed: messageWaitsSQL,
	},
	{name: "dedup keys from before an upgrade", table: "masked_claim", columns: keyColumn, action: deleteRow},
	{
		name: "acknowledgement receipts", table: "receipt", columns: []column{{name: "source_id"}, {name: "handle", sqlType: "bytea"}},
		action: deleteRow,
		needed: `NOT t.done AND EXISTS (
			SELECT FROM sluice.arrival WHERE sluice.source_hash(source_id) = sluice.source_hash(t.source_id) AND source_id = t.source_id
			AND NOT orphan OFFSET 0)`,
	},
	{
		name: "journal entries", table: "journal", columns: []column{{name: "value", sqlType: "bytea"}, {name: "idempotency_key"}},
		action: deleteRow, always: erasedMessageSQL, needed: messageWaitsSQL,
	},
	{name: "paused keys", table: "paused_key", columns: keyColumn, action: deleteRow, needed: keyWaitsSQL("t"), wakes: "t.queue_id"},
	{name: "probes", table: "probe", columns: keyColumn, action: deleteRow, needed: keyWaitsSQL("t")},
	{
		name: "lists of keys to read again", table: "queue", columns: []column{{name: "reread", label: "key", sqlType: "text[]"}},
		action: onlyWake, wakes: "t.id",
	},
	{name: "notes on paused keys", table: "paused_key", columns: texts("reason")},
	{name: "notes on paused queues", table: "queue", columns: texts("pause_reason")},
	{name: "notes on stopped channels", table: "halt", columns: texts("reason")},
	// With a changed position, a source would skip or repeat other people's data.
	{name: "positions of sources", table: "source_state", columns: []column{{name: "value", sqlType: "bytea"}}, needed: `true`},
	{name: "statuses of polls", table: "poll", columns: texts("waiting", "last_error")},
	{name: "stalls", table: "stall", columns: []column{{name: "stalls", layout: &plainJSON}}},
	{name: "faults of devices", table: "device_fault", columns: texts("cause")},
	{name: "failures of devices", table: "device_streak", columns: texts("cause")},
	{name: "alerts", table: "alert", columns: texts("summary")},
	{name: "notices", table: "notice", columns: []column{{name: "content", layout: &noticeLayout}, {name: "failure"}}},
	{name: "events", table: "event", columns: []column{{name: "text"}, {name: "attributes", sqlType: "jsonb", layout: &plainJSON}}},
	{name: "audit entries", table: "audit", columns: texts("path", "detail")},
}
