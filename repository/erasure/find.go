package erasure

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const (
	// stepMatches is how many matches one step adds.
	stepMatches = 500
	// One step looks at the relatives of up to stepParents messages, and at about stepChildren successors in all.
	stepParents  = 200
	stepChildren = 1000
)

// An item is a message that an erasure has found.
type item struct {
	address
	// whole says that it is removed, and not only its content. spared says that it is not changed at all.
	whole, spared bool
	// value is the person's folded value in this message and its relatives.
	value string
}

// addItems lists messages. One that is spared may still become one to empty, and that one to remove.
func (r *run) addItems(ctx context.Context, items []item) error {
	_, err := r.tx.Exec(ctx, `
		INSERT INTO sluice.erasure_item AS i (erasure_id, queue_id, message_id, whole, spared, searched, handled, value, keyed)
		SELECT DISTINCT ON (id) $1, queue_id, id, whole, spared, spared, spared, value,
		       coalesce((SELECT sluice.fold(key) = $7 FROM sluice.message WHERE queue_id = u.queue_id AND id = u.id), false)
		FROM unnest($2::int[], $3::bigint[], $4::bool[], $5::bool[], $6::text[]) AS u (queue_id, id, whole, spared, value)
		ORDER BY id, whole DESC, spared
		ON CONFLICT (erasure_id, message_id) DO UPDATE
		SET whole = excluded.whole, spared = false, value = excluded.value,
		    searched = false, searched_until = '-infinity', handled = false, erased_as = NULL
		WHERE excluded.whole AND NOT i.whole OR i.spared AND NOT excluded.spared`, r.id,
		pg.Column(items, func(i item) int32 { return int32(i.Queue) }),
		pg.Column(items, func(i item) int64 { return i.ID }),
		pg.Column(items, func(i item) bool { return i.whole }),
		pg.Column(items, func(i item) bool { return i.spared }),
		pg.Column(items, func(i item) string { return i.value }), r.folded)
	return err
}

// addMatches lists the next messages that have the value in the field.
func (r *run) addMatches(ctx context.Context) error {
	found, err := lookUp(ctx, r.tx, r.Request, r.at.After, stepMatches)
	if err != nil {
		return err
	}
	if len(found) < stepMatches {
		r.begin(findingLonger)
	} else {
		r.at.After = found[len(found)-1].address
	}
	for _, m := range found {
		r.addSpelling(m.value)
	}
	r.matcher = r.newMatcher()
	return r.addItems(ctx, pg.Column(found, func(m match) item { return item{address: m.address, whole: true, value: r.folded} }))
}

// addRelatives lists the parents and successors of some listed messages. It reports false if there were none to look at.
func (r *run) addRelatives(ctx context.Context) (more bool, err error) {
	rows, _ := r.tx.Query(ctx, `
		SELECT message_id FROM sluice.erasure_item WHERE erasure_id = $1 AND NOT searched ORDER BY queue_id, message_id LIMIT $2`,
		r.id, stepParents)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil || len(ids) == 0 {
		return false, err
	}
	parents, err := r.parentsOf(ctx, ids)
	if err != nil {
		return false, err
	}
	children, err := r.nextChildren(ctx, ids)
	if err != nil {
		return false, err
	}
	var items []item
	for _, found := range append(parents, children...) {
		judged, isListed, err := r.judge(ctx, found)
		if err != nil {
			return false, err
		}
		if isListed {
			items = append(items, judged)
		}
	}
	return true, r.addItems(ctx, items)
}

// listedSQL begins a FROM clause with the rows i of the erasure $1 for the messages $3.
const listedSQL = ` FROM unnest($3::bigint[]) AS u (id),
	LATERAL (SELECT * FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = u.id OFFSET 0) i`

// parentSQL is a lateral subquery that gives the parent of the message m, which may be in any queue.
const parentSQL = `(
	SELECT p.* FROM sluice.queue q, LATERAL (
		SELECT queue_id, id, parent_id, fields FROM sluice.message WHERE queue_id = q.id AND id = m.parent_id OFFSET 0) p
	WHERE m.parent_id <> 0 LIMIT 1)`

// linkSQL gives how the message m came from its parent: whether it is an edited copy, and whether it is a fix.
const linkSQL = `m.source = '` + string(record.EditedCopy) + `' AS edited, m.fix_position IS NOT NULL AS fix`

// valueSQL gives the folded value that a message has in the field $2, or the empty text.
func valueSQL(message string) string {
	return `coalesce(sluice.fold(nullif(` + message + `.fields, '')::json ->> $2::text), '')`
}

// parentsOf returns the stored parents of listed messages, unless those are listed for removal.
func (r *run) parentsOf(ctx context.Context, ids []int64) ([]relative, error) {
	rows, _ := r.tx.Query(ctx, `
		SELECT p.queue_id, p.id, `+valueSQL("p")+`, m.edited, m.fix, m.whole, m.value FROM (
			SELECT DISTINCT m.parent_id, `+linkSQL+`, i.whole, i.value`+listedSQL+`,
			LATERAL (SELECT parent_id, source, fix_position FROM sluice.message WHERE queue_id = i.queue_id AND id = u.id OFFSET 0) m
			WHERE (SELECT whole FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.parent_id) IS NOT TRUE) m,
		LATERAL `+parentSQL+` p`, r.id, r.Field, ids)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (relative, error) {
		parent := relative{isParent: true}
		err := row.Scan(parent.targets()...)
		return parent, err
	})
}

// childrenSQL gives up to $4 further successors of each of the listed messages $3, and whether each is a candidate.
//
// All successors of a message to remove are candidates. An ancestor may have passed its body on to other queues
// as well, by a branch or a copy. So its successors are candidates if they are no parts, and lack the field $2.
// A file can have millions of parts, which belong to other people. So only what came after them is read.
var childrenSQL = `
	SELECT m.queue_id, m.id, ` + valueSQL("m") + `, ` + linkSQL + `, i.whole, i.value, i.message_id, m.received_at,
	       i.whole OR m.source IN ('', '` + string(record.EditedCopy) + `') AND ` + valueSQL("m") + ` = ''
	       AND NOT EXISTS ` + fragment.PartRangeSQL + `
	       AND (SELECT true FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.id) IS NULL` + listedSQL + `,
	LATERAL (
		SELECT queue_id, id, received_at, source, fields, fix_position FROM sluice.message
		WHERE parent_id = i.message_id AND parent_id <> 0 AND received_at > greatest(i.searched_until, (
			SELECT max(stored_at) - interval '1 second' FROM sluice.split WHERE message_id = i.message_id AND message_id <> 0 AND NOT i.whole))
		ORDER BY received_at FETCH FIRST ($4) ROWS WITH TIES) m`

// nextChildren returns the next candidates among the successors of listed messages, and records how far each has been searched.
func (r *run) nextChildren(ctx context.Context, parents []int64) (children []relative, err error) {
	limit := stepChildren / len(parents)
	seen := map[int64]int{}
	last := map[int64]time.Time{}
	var parent int64
	var child relative
	var received time.Time
	var isCandidate bool
	rows, _ := r.tx.Query(ctx, childrenSQL, r.id, r.Field, parents, limit)
	_, err = pgx.ForEachRow(rows, append(child.targets(), &parent, &received, &isCandidate), func() error {
		seen[parent]++
		last[parent] = received
		if isCandidate {
			children = append(children, child)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	_, err = r.tx.Exec(ctx, `
		UPDATE sluice.erasure_item i SET searched = u.searched, searched_until = u.until
		FROM unnest($2::bigint[], $3::bool[], $4::timestamptz[]) AS u (id, searched, until),
		LATERAL (SELECT ctid FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = u.id OFFSET 0) found
		WHERE i.ctid = found.ctid`, r.id, parents,
		pg.Column(parents, func(id int64) bool { return seen[id] < limit }),
		pg.Column(parents, func(id int64) time.Time { return last[id] }))
	return children, err
}
