package repository

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A fate sums up where a message and its descendants stand.
type fate uint8

const (
	// someOpen says that one waits or is errored, and someDropped that one is filtered or shelved.
	someOpen fate = 1 << iota
	someDropped
)

// fateSQL is the fate of the message m alone.
const fateSQL = `coalesce(
	(SELECT 1 FROM sluice.pending WHERE queue_id = m.queue_id AND ` + delayedOrNot + ` AND id = m.id),
	(SELECT CASE state WHEN 'errored' THEN 1 ELSE 2 END FROM sluice.outcome
	 WHERE state = ANY ('{filtered,errored,shelved}') AND queue_id = m.queue_id AND id = m.id), 0)`

// waitsSQL is [fateSQL] for a caller to whom only a message that waits is open.
const waitsSQL = `coalesce((SELECT 1 FROM sluice.pending WHERE queue_id = m.queue_id AND ` + delayedOrNot + ` AND id = m.id), 0)`

// familySQL gives a row for each message stored for one of the source ids, and then,
// with no source id, those of their traces from there on. It gives only the message 0 for an
// id that is plainly open: in a message of its own, or in a successor among its trace's newest.
func familySQL(fateSQL string) string {
	return partsSQL + `,
	root AS MATERIALIZED (
		SELECT p.id AS source_id, m.id, m.trace_id, ` + fateSQL + ` AS fate FROM part p,
		LATERAL (SELECT queue_id, id, trace_id FROM sluice.message WHERE queue_id = $1 AND id = p.message_id OFFSET 0) m),
	unsure AS MATERIALIZED (
		SELECT source_id, array_agg(id) AS ids, array_agg(DISTINCT trace_id) AS traces FROM root GROUP BY source_id HAVING bool_and(fate <> 1)),
	asked AS MATERIALIZED (
		SELECT * FROM unsure u WHERE NOT EXISTS (
			SELECT FROM (SELECT queue_id, id, parent_id, source FROM sluice.message WHERE trace_id = u.traces[1] ORDER BY received_at DESC LIMIT 20) m
			WHERE m.parent_id = ANY (u.ids) AND m.source = '' AND ` + fateSQL + ` = 1 OFFSET 0))
	SELECT source_id, unnest(ids), NULL::uuid, 0::bigint, 0 FROM asked
	UNION ALL
	SELECT source_id, 0, NULL, 0, 0 FROM (SELECT source_id FROM root EXCEPT SELECT source_id FROM asked) plain
	UNION ALL
	SELECT NULL, m.id, t.id, CASE WHEN m.source IN ('', '` + CopySource + `') THEN m.parent_id ELSE 0 END, ` + fateSQL + `
	FROM (SELECT trace AS id, min(root) AS first FROM asked, unnest(traces) trace, unnest(ids) root GROUP BY trace) t,
	LATERAL (SELECT queue_id, id, parent_id, source FROM sluice.message WHERE trace_id = t.id AND id + 0 >= t.first OFFSET 0) m`
}

// A relative is a message of a trace. Its parent is 0 if it arrived from outside.
type relative struct {
	id, parent int64
	trace      [16]byte
	fate       fate
}

// Dropped returns those of a source's ids of whose messages and their
// descendants none waits or is errored, and one is filtered or shelved. Other
// arrivals can share a trace, and do not count.
func (db *DB) Dropped(ctx context.Context, queue QueueID, source string, ids []string) (dropped []string, err error) {
	fates, err := db.fates(ctx, familySQL(fateSQL), queue, source, ids)
	for id, f := range fates {
		if f == someDropped {
			dropped = append(dropped, id)
		}
	}
	slices.Sort(dropped)
	return dropped, err
}

// fates runs a [familySQL], and returns the fate of each source id that has a message.
func (db *DB) fates(ctx context.Context, sql string, queue QueueID, source string, ids []string) (map[string]fate, error) {
	roots, family := map[string][]int64{}, map[int64]*relative{}
	var batch pgx.Batch
	batch.Queue(sql, int32(queue), source, ids).Query(func(rows pgx.Rows) error {
		var sourceID *string
		var trace *[16]byte
		var r relative
		_, err := pgx.ForEachRow(rows, []any{&sourceID, &r.id, &trace, &r.parent, &r.fate}, func() error {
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
	if err := db.send(ctx, &batch); err != nil {
		return nil, err
	}
	inherit(family)
	family[0] = &relative{fate: someOpen}
	fates := make(map[string]fate, len(roots))
	for sourceID, messages := range roots {
		for _, id := range messages {
			fates[sourceID] |= family[id].fate
		}
	}
	return fates, nil
}

// inherit adds to each message's fate those of its descendants, whose ids are
// higher. One whose parent was purged may descend from any earlier arrival of its
// trace, a purged one too. So if it is open it holds them all, and it drops none.
func inherit(family map[int64]*relative) {
	purged := map[int64]*relative{}
	for _, r := range family {
		if r.parent != 0 && family[r.parent] == nil {
			purged[r.parent] = &relative{id: r.parent, trace: r.trace}
		}
	}
	maps.Copy(family, purged)
	orphans := map[[16]byte]fate{}
	for _, r := range slices.SortedFunc(maps.Values(family), func(a, b *relative) int { return cmp.Compare(b.id, a.id) }) {
		switch {
		case purged[r.id] != nil:
			orphans[r.trace] |= r.fate & someOpen
		case r.parent != 0:
			family[r.parent].fate |= r.fate
		default:
			r.fate |= orphans[r.trace]
		}
	}
}
