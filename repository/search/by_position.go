package search

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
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
	next = found.Cursor

	// A fix shares its position with the fixes that it has replaced, so no step may end between them.
	rows, _ := db.Console.Query(ctx, `
		SELECT id, fix_position FROM sluice.message WHERE queue_id = $1 AND fix_position > $2 AND fix_position <= $3
		ORDER BY fix_position FETCH FIRST ($4::int) ROWS WITH TIES`, int32(queue), after, cmp.Or(next, math.MaxInt64), limit)
	var fixIDs []int64
	var id, position int64
	_, err = pgx.ForEachRow(rows, []any{&id, &position}, func() error {
		fixIDs = append(fixIDs, id)
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	if len(fixIDs) >= limit {
		next = position
	}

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

// SortByPosition puts messages in the order in which they run. A fix follows the messages that it has replaced.
func SortByPosition(messages []record.Summary) {
	slices.SortFunc(messages, func(a, b record.Summary) int {
		return cmp.Or(cmp.Compare(a.Position(), b.Position()), cmp.Compare(a.ID, b.ID))
	})
}
