package fragment

// A row of the table outcome is a run of messages with consecutive ids. Its column id is the last of them, and earlier
// counts the others. Only processed and filtered messages share a row. So errored and shelved ones can be found by id.

const (
	// MaxRun is the most messages in a run. The SQL function fresh_ids has the same number.
	MaxRun    = 250
	maxRunSQL = `250`
	// HistorySeparator stands between the histories of a run. JSON cannot contain it.
	HistorySeparator = "\x1e"
	// HistorySeparatorSQL is the same in SQL.
	HistorySeparatorSQL = `chr(30)`
)

// SettledStatesSQL is an array of all states in the table outcome. It lets a look-up by id use that table's primary
// key.
const SettledStatesSQL = `'{processed,filtered,errored,shelved}'::sluice.state[]`

// RunOfSQL is a lateral subquery for the row of outcome that has the message m, with its address as place.
const RunOfSQL = `(
	SELECT o.* FROM unnest(` + SettledStatesSQL + `) AS s (state), LATERAL (
		SELECT ctid AS place, * FROM sluice.outcome
		WHERE state = s.state AND queue_id = m.queue_id AND id >= m.id AND id < m.id + ` + maxRunSQL + ` ORDER BY id LIMIT 1) o
	WHERE o.id - o.earlier <= m.id LIMIT 1)`

// SettledSQL returns a subquery with the id, settled_at and held_key of each message of a queue in one settled state,
// in order of id. The ids are between above and below. Each text is an SQL expression.
func SettledSQL(queue, state, above, below string, newestFirst bool) string {
	first := `greatest(o.id - o.earlier, ` + above + ` + 1)`
	last := `least(o.id, ` + below + ` - 1)`
	order, series := `ASC`, first+`, `+last
	if newestFirst {
		order, series = `DESC`, last+`, `+first+`, -1`
	}
	return `(
		SELECT generate_series(` + series + `) AS id, o.settled_at, o.held_key FROM (
			SELECT id, earlier, settled_at, held_key FROM sluice.outcome
			WHERE state = ` + state + ` AND queue_id = ` + queue + `
			  AND id > ` + above + ` AND id < least(` + below + `, 1::bigint << 62) + ` + maxRunSQL + `
			ORDER BY id ` + order + `) o)`
}

// OutcomePositionSQL gives the position of the error whose row in outcome is o: see [record.Ref.Position].
const OutcomePositionSQL = `(SELECT coalesce(fix_position, id) FROM sluice.message WHERE queue_id = o.queue_id AND id = o.id)`

// FirstHoldSQL gives the position of the first error that holds a key of the queue $1, or 0.
const FirstHoldSQL = `coalesce((SELECT min(` + OutcomePositionSQL + `) FROM sluice.outcome o WHERE queue_id = $1 AND held_key IS NOT NULL), 0)`
