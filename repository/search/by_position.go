package search

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// ScanByPosition runs one step of a search in the order in which messages run: see [record.Ref.Position]. A fix belongs
// to the step that covers its position. The step starts after a position, and next is 0 at the end.
// The messages include those that [ScanResult] calls unsearched.
func ScanByPosition(
	ctx context.Context, db *repository.DB, queue record.QueueID, f record.Filter, after int64, limit int,
) (messages []record.Summary, next int64, err error) {
	found, err := ScanQueue(ctx, db, queue, Scan{Filter: f, OldestFirst: true, Cursor: after, Limit: limit})
	if err != nil {
		return nil, 0, err
	}
	inStep, next, err := FixesOfStep(ctx, db.Console, queue, after, found.Cursor, limit)
	if err != nil {
		return nil, 0, err
	}
	fixIDs := pg.Column(inStep, func(m Placed) int64 { return m.ID })

	messages = slices.DeleteFunc(slices.Concat(found.Messages, found.Unsearched), func(m record.Summary) bool {
		return m.FixPosition != 0 || (next != 0 && m.ID > next)
	})
	if len(fixIDs) > 0 {
		fixes, err := matching(ctx, db.Console, queue, fixIDs, Scan{Filter: f.Normalized(), Limit: len(fixIDs)})
		if err != nil {
			return nil, 0, err
		}
		messages = append(messages, fixes...)
	}
	SortByPosition(messages)
	return messages, next, nil
}

// A Placed message is an id with its position.
type Placed struct{ ID, Position int64 }

// FixesOfStep returns the fixes whose positions are above after, and up to through. A through of 0 is no limit. With
// limit fixes or more, the step ends earlier, and end is that position. Otherwise end is through.
func FixesOfStep(ctx context.Context, q pg.Querier, queue record.QueueID, after, through int64, limit int) (fixes []Placed, end int64, err error) {
	// A fix shares its position with the messages that it has replaced, so no step may end between them.
	rows, _ := q.Query(ctx, `
		SELECT id, fix_position FROM sluice.message WHERE queue_id = $1 AND fix_position > $2 AND fix_position <= $3
		ORDER BY fix_position FETCH FIRST ($4::int) ROWS WITH TIES`, int32(queue), after, cmp.Or(through, math.MaxInt64), limit)
	fixes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Placed])
	if len(fixes) >= limit {
		return fixes, fixes[len(fixes)-1].Position, err
	}
	return fixes, through, err
}

// SortByPosition puts messages in the order in which they run. A fix follows the messages that it has replaced.
func SortByPosition(messages []record.Summary) {
	slices.SortFunc(messages, func(a, b record.Summary) int {
		return cmp.Or(cmp.Compare(a.Position(), b.Position()), cmp.Compare(a.ID, b.ID))
	})
}
