package erasure

import (
	"slices"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A rule removes the value from some columns of a table. Its conditions are SQL about the row t, and may use the
// erasure's id as $1. They may also use e.value, and e.ambiguous, which says that an equal key may be something else.
type rule struct {
	// name is what a receipt calls the rows. An erasure's position refers to it, so it is unique.
	name    string
	table   string
	columns []column
	action  action
	// only selects the rows that the rule is for. The default is all.
	only string
	// belongs selects the rows about a listed message, in which any occurrence of the value is the person's.
	belongs string
	// always selects the rows that the action applies to, whatever they contain.
	always string
	// byAddress lets the action deleteRow take any other row with a certain mention of a mail address. Without it, such
	// rows are reported, because they may be other people's.
	byAddress bool
	// shared selects the source ids that may stand for other people's data too. They are counted, unless they have the value.
	shared string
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
	// replaceText puts a placeholder in place of the whole text, which may quote more about the person.
	replaceText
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
	historyLayout = mention.Layout{
		Fixed:  []string{"k", "d", "o", "p", "v", "l", "node", "next", "from", "by", "to"},
		Base64: []string{"body.b", "replaced.b", "req.suffix"},
	}
	jobLayout = mention.Layout{
		Fixed:  []string{"k", "o", "from", "At", "action", "to", "by", "state", "device", "split", "since", "until", "as_of"},
		Base64: []string{"contains"},
		Nested: []string{"entry"},
	}
	stallLayout  = mention.Layout{Fixed: []string{"kind", "since", "device", "text"}}
	eventLayout  = mention.Layout{Fixed: []string{"action", "added", "by", "changed", "message_id", "queue", "removed", "user"}}
	noticeLayout = mention.Layout{Fixed: []string{"id", "alert_id", "event", "channel", "queue", "name", "reason", "opened_at", "cleared_at"}}
)

func texts(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, column{name: name})
	}
	return columns
}

var keyColumn = []column{{name: "key", label: "key"}}

// itemSQL is true if the erasure $1 has listed the message with an id, and a condition on its item holds.
func itemSQL(id, condition string) string {
	return `EXISTS (SELECT FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = ` + id + ` AND ` + condition + ` OFFSET 0)`
}

// These are true if the message with an id is the person's or has their data, has been erased, and has been removed.
func takenSQL(id string) string   { return itemSQL(id, `NOT spared`) }
func erasedSQL(id string) string  { return itemSQL(id, `erased_as IS NOT NULL`) }
func removedSQL(id string) string { return itemSQL(id, `whole AND erased_as IS NOT NULL`) }

// storedSQL is true if the queue of a row still has the message whose id is in a column of that row.
func storedSQL(row, id string) string {
	return `EXISTS (SELECT FROM sluice.message WHERE queue_id = ` + row + `.queue_id AND id = ` + row + `.` + id + ` OFFSET 0)`
}

// notOthersSQL leaves out the rows of stored messages that the erasure does not take.
func notOthersSQL(row, id string) string {
	return `(` + takenSQL(row+"."+id) + ` OR NOT ` + storedSQL(row, id) + `)`
}

// isValueSQL is true if a column of the row t is the value, and can mean nothing else.
func isValueSQL(column string) string {
	return `(NOT e.ambiguous AND sluice.fold(t.` + column + `) = e.value)`
}

// arrivalSQL is true if a row a of the view known_id has a source id, and meets a condition.
func arrivalSQL(sourceID, condition string) string {
	return `EXISTS (SELECT FROM sluice.known_id a WHERE sluice.source_hash(a.source_id) = sluice.source_hash(` + sourceID + `)
		AND a.source_id = ` + sourceID + ` AND a.source <> '` + messages.DedupSource + `' AND ` + condition + ` OFFSET 0)`
}

const (
	isDedupKeySQL = `t.source = '` + messages.DedupSource + `'`
	// isPartSQL is true for the source id of a part. The parts of a file are found by counting up, so a gap would hide other people's.
	isPartSQL = `t.source_id ~ '#\d+$'`
	// isPersonsKeySQL is true if the key of the row t is the value. An ambiguous value must also be the key of one of the person's messages.
	isPersonsKeySQL = `(sluice.fold(t.key) = e.value AND (NOT e.ambiguous OR EXISTS (
		SELECT FROM sluice.erasure_item WHERE erasure_id = $1 AND queue_id = t.queue_id AND keyed AND NOT spared OFFSET 0)))`
)

// belongsSQL is true if the value in the row t is the person's. A file with other people's data may have an ambiguous value in its name.
var belongsSQL = `NOT e.ambiguous AND ` + takenSQL("t.message_id")

// hasSparedPartSQL is true if the message of the row t has handed over one that is someone else's.
var hasSparedPartSQL = `EXISTS (
	SELECT FROM sluice.message m WHERE parent_id = t.message_id AND parent_id <> 0 AND source <> '` + string(record.EditedCopy) + `'
	AND ` + itemSQL("m.id", "spared") + ` OFFSET 0)`

// leftSQL is true if the erasure has listed the message of the row t, and has left it because it waits.
var leftSQL = itemSQL("t.message_id", `erased_as IS NULL AND NOT spared`) + ` AND ` + storedSQL("t", "message_id")

// allRules are for all tables, except those of the messages themselves.
var allRules = slices.Concat(earlyRules, lateRules)

// earlyRules are also applied before any message is removed. They are for what the engine copies into messages:
// notes into histories, and a file's name into the summary that follows its last part.
var earlyRules = []rule{
	{name: "jobs", table: "job", columns: []column{{name: "request", layout: &jobLayout}, {name: "obstacle"}}},
	{name: "idempotency keys of jobs", table: "job", columns: texts("token"), action: clearColumn},
	{name: "commands", table: "wish", columns: []column{{name: "entry", layout: &historyLayout}}},
	{name: "file names", table: "split", columns: texts("file_name"), belongs: belongsSQL},
}

// lateRules are applied only after the messages are removed.
var lateRules = []rule{
	// A receipt is linked to its message by the source id, so this rule comes before that for source ids.
	{
		name: "acknowledgement receipts", table: "receipt", columns: []column{{name: "source_id"}, {name: "handle", sqlType: "bytea"}},
		action: deleteRow, byAddress: true,
		only:   `NOT ` + arrivalSQL("t.source_id", `NOT `+notOthersSQL("a", "message_id")),
		always: arrivalSQL("t.source_id", removedSQL("a.message_id")),
		needed: `NOT t.done AND (` + arrivalSQL("t.source_id", `a.stored AND NOT `+erasedSQL("a.message_id")) +
			` OR ` + arrivalSQL("t.source_id || '#0'", `a.stored`) + `)`,
	},
	{
		name: "dedup keys", table: "arrival", columns: []column{{name: "source_id", label: "key"}}, action: deleteRow, byAddress: true,
		only: isDedupKeySQL + ` AND ` + notOthersSQL("t", "message_id"), belongs: belongsSQL,
		always: removedSQL("t.message_id") + ` OR ` + isValueSQL("source_id"), needed: leftSQL,
	},
	{
		name: "source ids", table: "arrival", columns: texts("source_id"), action: deleteRow, byAddress: true,
		only: `NOT ` + isDedupKeySQL + ` AND ` + notOthersSQL("t", "message_id"), belongs: belongsSQL,
		always: removedSQL("t.message_id") + ` AND NOT ` + isPartSQL + ` AND NOT ` + hasSparedPartSQL + ` OR ` + isValueSQL("source_id"),
		shared: erasedSQL("t.message_id"), needed: leftSQL,
	},
	{
		name: "dedup keys from before an upgrade", table: "masked_claim", columns: keyColumn, action: deleteRow, byAddress: true,
		only: notOthersSQL("t", "id"), always: removedSQL("t.id"),
	},
	{
		name: "journal entries", table: "journal", columns: []column{{name: "value", sqlType: "bytea"}, {name: "idempotency_key"}},
		action: deleteRow, byAddress: true, always: erasedSQL("t.message_id"),
		needed: `NOT ` + erasedSQL("t.message_id") + ` AND ` + storedSQL("t", "message_id"),
	},
	{
		name: "paused keys", table: "paused_key", columns: keyColumn, action: deleteRow,
		always: isPersonsKeySQL, needed: keyWaitsSQL("t"), wakes: "t.queue_id",
	},
	{name: "probes", table: "probe", columns: keyColumn, action: deleteRow, always: isPersonsKeySQL, needed: keyWaitsSQL("t")},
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
	// A node that runs writes its present stalls again each second.
	{
		name: "stalls of erased messages", table: "stall", action: deleteRow,
		always: `EXISTS (SELECT FROM json_array_elements(t.stalls::json) s WHERE ` + erasedSQL("(s ->> 'message')::bigint") + `)`,
	},
	{name: "stalls", table: "stall", columns: []column{{name: "stalls", layout: &stallLayout}}},
	{name: "faults of devices", table: "device_fault", columns: texts("cause"), action: replaceText},
	{name: "failures of devices", table: "device_streak", columns: texts("cause"), action: replaceText, always: erasedSQL("t.message")},
	{name: "alerts", table: "alert", columns: texts("summary")},
	{name: "notices", table: "notice", columns: []column{{name: "content", layout: &noticeLayout}, {name: "failure"}}},
	{
		name: "events about erased messages", table: "event", action: deleteRow,
		always: erasedSQL(`substring(t.attributes ->> 'message_id' FROM '^\d{1,18}$')::bigint`),
	},
	{name: "events", table: "event", columns: []column{{name: "text"}, {name: "attributes", sqlType: "jsonb", layout: &eventLayout}}},
	{name: "audit entries", table: "audit", columns: texts("path", "detail")},
}
