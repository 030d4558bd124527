package search

import (
	"fmt"
	"math"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// An idQuery reads ids of one queue in order, from one index.
type idQuery struct {
	queue record.QueueID
	// The ids are greater than above and less than below. A below of 0 is no limit.
	above, below int64
	newestFirst  bool
	limit        int
	// times is used only for its Since and Until. The query skips the spans that have no message between them.
	times record.Filter
}

// sql returns a statement that selects columns from the rows c of from, which
// has the columns queue_id and id. The arguments of from start at $5.
func (q idQuery) sql(columns, from string, fromArgs ...any) (string, []any) {
	below := q.below
	if below == 0 {
		below = math.MaxInt64
	}
	order := "ASC"
	if q.newestFirst {
		order = "DESC"
	}
	args := append([]any{int32(q.queue), q.above, below, q.limit}, fromArgs...)
	between := func(above, below string) string {
		return `SELECT ` + columns + ` FROM ` + from + ` c WHERE queue_id = $1 AND id > ` + above + ` AND id < ` + below + `
			ORDER BY id ` + order + ` LIMIT $4`
	}
	if q.times.Since.IsZero() && q.times.Until.IsZero() {
		return between(`$2`, `$3`), args
	}

	// Read the spans that overlap the times, and the rest of the queue after its last span.
	since := fmt.Sprintf("$%d::timestamptz", len(args)+1)
	until := fmt.Sprintf("$%d::timestamptz", len(args)+2)
	args = append(args, pg.NullTime(q.times.Since), pg.NullTime(q.times.Until))
	spans := `(
		SELECT after_id AS above, last_id + 1 AS below FROM sluice.span
		WHERE queue_id = $1 AND after_id < $3::bigint
		  AND after_id >= coalesce((
		      SELECT after_id FROM sluice.span WHERE queue_id = $1 AND after_id <= $2::bigint ORDER BY after_id DESC LIMIT 1), 0)
		  AND latest >= coalesce(` + since + `, '-infinity') AND earliest < coalesce(` + until + `, 'infinity')
		ORDER BY after_id ` + order + `)`
	const rest = `(SELECT coalesce((SELECT last_id FROM sluice.span WHERE queue_id = $1 ORDER BY after_id DESC LIMIT 1), 0) AS above,
		$3::bigint AS below)`
	ranges := spans + ` UNION ALL ` + rest
	if q.newestFirst {
		ranges = rest + ` UNION ALL ` + spans
	}
	return `SELECT c.* FROM (` + ranges + ` OFFSET 0) r,
		LATERAL (` + between(`greatest(r.above, $2)`, `least(r.below, $3)`) + `) c LIMIT $4`, args
}
