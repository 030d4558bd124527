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

// hasFieldSQL is true if the message m has a value for the field $2.
const hasFieldSQL = `(nullif(m.fields, '')::json -> $2::text IS NOT NULL)`

// An item is a message that an erasure has found. whole says that it is removed, and not only its content.
type item struct {
	address
	whole bool
}

// addItems lists messages. One that is listed for its content may still become one to remove.
func (r *run) addItems(ctx context.Context, items []item) error {
	_, err := r.tx.Exec(ctx, `
		INSERT INTO sluice.erasure_item AS i (erasure_id, queue_id, message_id, whole)
		SELECT $1, queue_id, id, bool_or(whole) FROM unnest($2::int[], $3::bigint[], $4::bool[]) AS u (queue_id, id, whole) GROUP BY 2, 3
		ON CONFLICT (erasure_id, message_id) DO UPDATE
		SET whole = true, searched = false, searched_until = '-infinity', handled = false, erased_as = NULL
		WHERE excluded.whole AND NOT i.whole`, r.id,
		pg.Column(items, func(i item) int32 { return int32(i.Queue) }),
		pg.Column(items, func(i item) int64 { return i.ID }),
		pg.Column(items, func(i item) bool { return i.whole }))
	return err
}

// addMatches lists the next messages that have the value in the field.
func (r *run) addMatches(ctx context.Context) error {
	found, err := lookUp(ctx, r.tx, r.Request, r.at.After, stepMatches)
	if err != nil {
		return err
	}
	if len(found) < stepMatches {
		r.begin(findingRelatives)
	} else {
		r.at.After = found[len(found)-1].address
	}
	for _, m := range found {
		r.addSpelling(m.value)
	}
	r.matcher = r.newMatcher()
	return r.addItems(ctx, pg.Column(found, func(m match) item { return item{address: m.address, whole: true} }))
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
	return true, r.addItems(ctx, append(parents, children...))
}

// listedSQL begins a FROM clause with the rows i of the erasure $1 for the messages $3.
const listedSQL = ` FROM unnest($3::bigint[]) AS u (id),
	LATERAL (SELECT * FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = u.id OFFSET 0) i`

// parentsOf returns the stored parents of listed messages, unless those are listed too. A parent may be in any queue.
func (r *run) parentsOf(ctx context.Context, ids []int64) ([]item, error) {
	rows, _ := r.tx.Query(ctx, `
		SELECT p.queue_id, p.id FROM (
			SELECT DISTINCT m.parent_id FROM unnest($2::bigint[]) AS u (id),
			LATERAL (SELECT queue_id FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = u.id OFFSET 0) i,
			LATERAL (SELECT parent_id FROM sluice.message WHERE queue_id = i.queue_id AND id = u.id OFFSET 0) m
			WHERE m.parent_id <> 0 AND (SELECT true FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.parent_id) IS NULL) c,
		LATERAL (
			SELECT m.* FROM sluice.queue q, LATERAL (SELECT queue_id, id FROM sluice.message WHERE queue_id = q.id AND id = c.parent_id OFFSET 0) m
			LIMIT 1) p`, r.id, ids)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (parent item, err error) {
		err = row.Scan(&parent.Queue, &parent.ID)
		return parent, err
	})
}

// childrenSQL gives up to $4 further successors of each of the listed messages $3.
//
// All successors of a message to remove are removed too. An ancestor may have passed its body on to other queues
// as well, by a branch or a copy. So its successors are candidates if they are no parts, and lack the field $2.
// A file can have millions of parts, which belong to other people. So only what came after them is read.
const childrenSQL = `
	SELECT i.message_id, i.whole, m.queue_id, m.id, m.received_at,
	       i.whole OR m.source IN ('', '` + string(record.EditedCopy) + `') AND NOT ` + hasFieldSQL + `
	       AND NOT EXISTS ` + fragment.PartRangeSQL + `
	       AND (SELECT true FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.id) IS NULL` + listedSQL + `,
	LATERAL (
		SELECT queue_id, id, received_at, source, fields FROM sluice.message
		WHERE parent_id = i.message_id AND parent_id <> 0 AND received_at > greatest(i.searched_until, (
			SELECT max(stored_at) - interval '1 second' FROM sluice.split WHERE message_id = i.message_id AND message_id <> 0 AND NOT i.whole))
		ORDER BY received_at FETCH FIRST ($4) ROWS WITH TIES) m`

// nextChildren returns the next successors to erase of listed messages, and records how far each message has been searched.
func (r *run) nextChildren(ctx context.Context, parents []int64) (children []item, err error) {
	limit := stepChildren / len(parents)
	seen := map[int64]int{}
	last := map[int64]time.Time{}
	var candidates []item
	var parent int64
	var child item
	var received time.Time
	var isCandidate bool
	rows, _ := r.tx.Query(ctx, childrenSQL, r.id, r.Field, parents, limit)
	_, err = pgx.ForEachRow(rows, []any{&parent, &child.whole, &child.Queue, &child.ID, &received, &isCandidate}, func() error {
		seen[parent]++
		last[parent] = received
		if isCandidate {
			candidates = append(candidates, child)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, candidate := range candidates {
		belongs := candidate.whole
		if !belongs {
			belongs, err = r.bodyMentions(ctx, candidate.address)
		}
		if err != nil {
			return nil, err
		}
		if belongs {
			children = append(children, candidate)
		}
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
