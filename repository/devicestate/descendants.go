package devicestate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A familyState summarizes the states of a message and its descendants.
type familyState uint8

const (
	// someOpen says that one of them waits or is errored.
	someOpen familyState = 1 << iota
	// someDropped says that one of them is filtered or shelved.
	someDropped
)

// familyStateSQL gives the [familyState] of the message m alone.
const familyStateSQL = `(
	SELECT CASE WHEN state = 'processed' THEN 0 WHEN state IN ('filtered', 'shelved') THEN 2 ELSE 1 END FROM ` + fragment.ProgressRowSQL + ` s)`

// waitsSQL is like [familyStateSQL], but only a waiting message counts as open, and none counts as dropped.
const waitsSQL = `(SELECT (state IN ('queued', 'delayed'))::int FROM ` + fragment.ProgressRowSQL + ` s)`

// familySQL returns a statement that reads the messages of some source ids, with their possible descendants. Its
// parameters are those of [partsSQL], and stateSQL gives the state of one message. It has three kinds of row:
//
//   - A source id and the id of one of its messages.
//   - A source id and the message id 0. This shortcut says that the source id is open, because one of its own
//     messages is, or a successor among the newest messages of its trace.
//   - No source id, and a [relative]. There is one for each message in the traces of the first kind of row, from that
//     row's message on.
func familySQL(stateSQL string) string {
	return partsSQL + `,
	root AS MATERIALIZED (
		SELECT p.id AS source_id, m.id, m.trace_id, ` + stateSQL + ` AS family_state FROM part p,
		LATERAL (SELECT queue_id, id, trace_id FROM sluice.message WHERE queue_id = $1 AND id = p.message_id OFFSET 0) m),
	unsure AS MATERIALIZED (
		SELECT source_id, array_agg(id) AS ids, array_agg(DISTINCT trace_id) AS traces FROM root GROUP BY source_id
		HAVING bool_and(family_state <> 1)),
	asked AS MATERIALIZED (
		SELECT * FROM unsure u WHERE NOT EXISTS (
			SELECT FROM (
				SELECT queue_id, id, parent_id, source FROM sluice.message WHERE NOT in_trace_range AND trace_id = u.traces[1]
				ORDER BY received_at DESC LIMIT 20) m
			WHERE m.parent_id = ANY (u.ids) AND m.source = '' AND ` + stateSQL + ` = 1 OFFSET 0))
	SELECT source_id, unnest(ids), NULL::uuid, 0::bigint, 0 FROM asked
	UNION ALL
	SELECT source_id, 0, NULL, 0, 0 FROM (SELECT source_id FROM root EXCEPT SELECT source_id FROM asked) plain
	UNION ALL
	SELECT NULL, m.id, t.id, CASE WHEN m.source IN ('', '` + string(record.EditedCopy) + `') THEN m.parent_id ELSE 0 END, ` + stateSQL + `
	FROM (SELECT trace AS id, min(root) AS first FROM asked, unnest(traces) trace, unnest(ids) root GROUP BY trace) t,
	LATERAL ` + fragment.InTraceSQL(`queue_id, id, parent_id, source`, `t.id`, `OFFSET 0`) + ` m WHERE m.id >= t.first`
}

// A relative is a message of a trace. Its parent is 0 if it arrived from outside.
type relative struct {
	id, parent int64
	trace      [16]byte
	state      familyState
}

// DroppedSourceIDs returns those of a source's ids that were dropped. Among the messages of such an id and their descendants,
// none waits or is errored, and at least one is filtered or shelved. Unrelated messages that share their trace do not
// count.
func DroppedSourceIDs(ctx context.Context, db *repository.DB, queue record.QueueID, source string, ids []string) (dropped []string, err error) {
	states, err := familyStates(ctx, db, familySQL(familyStateSQL), queue, source, ids)
	for id, f := range states {
		if f == someDropped {
			dropped = append(dropped, id)
		}
	}
	slices.Sort(dropped)
	return dropped, err
}

// familyStates runs a [familySQL], and returns the state of each source id that has a message.
func familyStates(
	ctx context.Context, db *repository.DB, sql string, queue record.QueueID, source string, ids []string,
) (map[string]familyState, error) {
	roots := map[string][]int64{}
	family := map[int64]*relative{}
	var batch pgx.Batch
	batch.Queue(sql, int32(queue), source, ids).Query(func(rows pgx.Rows) error {
		var sourceID *string
		var trace *[16]byte
		var r relative
		_, err := pgx.ForEachRow(rows, []any{&sourceID, &r.id, &trace, &r.parent, &r.state}, func() error {
			if sourceID != nil {
				roots[*sourceID] = append(roots[*sourceID], r.id)
			} else {
				r.trace = *trace
				family[r.id] = new(r)
			}
			return nil
		})
		return err
	})
	if err := db.Send(ctx, &batch); err != nil {
		return nil, err
	}
	propagateStates(family)
	// The message id 0 marks a source id that is known to be open.
	family[0] = &relative{state: someOpen}
	states := make(map[string]familyState, len(roots))
	for sourceID, messages := range roots {
		for _, id := range messages {
			states[sourceID] |= family[id].state
		}
	}
	return states, nil
}

// propagateStates adds to each message's state the states of its descendants, which always have higher ids.
//
// A message whose parent was purged may descend from any earlier message of its trace that arrived from outside, even
// a purged one. So if it is open, all of those count as open. If it is dropped, none of them counts as dropped.
func propagateStates(family map[int64]*relative) {
	purged := map[int64]*relative{}
	for _, r := range family {
		if r.parent != 0 && family[r.parent] == nil {
			purged[r.parent] = &relative{id: r.parent, trace: r.trace}
		}
	}
	maps.Copy(family, purged)
	orphans := map[[16]byte]familyState{}
	newestFirst := slices.SortedFunc(maps.Values(family), func(a, b *relative) int { return cmp.Compare(b.id, a.id) })
	for _, r := range newestFirst {
		switch {
		case purged[r.id] != nil:
			orphans[r.trace] |= r.state & someOpen
		case r.parent != 0:
			family[r.parent].state |= r.state
		default:
			r.state |= orphans[r.trace]
		}
	}
}
