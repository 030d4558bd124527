package search

import (
	"fmt"
	"math"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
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

// An idSource returns a subquery for up to $4 rows of the queue $1, in order. Their column id is between above and below.
type idSource func(above, below string, newestFirst bool) string

// fromTable returns the source for a table or a subquery that has the columns queue_id and id.
func fromTable(table string) idSource {
	return func(above, below string, newestFirst bool) string {
		return `(SELECT * FROM ` + table + ` t WHERE queue_id = $1 AND id > ` + above + ` AND id < ` + below + `
			ORDER BY id ` + direction(newestFirst) + ` LIMIT $4)`
	}
}

// fromWaiting returns the source for the waiting messages that have a key or meet a condition, as in [fragment.Waiting].
func fromWaiting(key, condition string) idSource {
	return func(above, below string, newestFirst bool) string {
		return fragment.Waiting{
			Queue: `$1`, Columns: `id`, Above: above, Below: below, Key: key, Where: condition, Limit: `$4`, NewestFirst: newestFirst,
		}.SQL()
	}
}

// fromSettled is the source for the messages in the settled state $5.
func fromSettled(above, below string, newestFirst bool) string {
	return `(SELECT id FROM ` + fragment.SettledSQL(`$1`, `$5`, above, below, newestFirst) + ` s LIMIT $4)`
}

func direction(newestFirst bool) string {
	if newestFirst {
		return "DESC"
	}
	return "ASC"
}

// sql returns a statement that selects columns from the rows c of a source. The source's own arguments start at $5.
func (q idQuery) sql(columns string, from idSource, fromArgs ...any) (string, []any) {
	below := q.below
	if below == 0 {
		below = math.MaxInt64
	}
	args := append([]any{int32(q.queue), q.above, below, q.limit}, fromArgs...)
	between := func(above, below string) string {
		return `SELECT ` + columns + ` FROM ` + from(above, below, q.newestFirst) + ` c`
	}
	if q.times.Since.IsZero() && q.times.Until.IsZero() {
		return between(`$2::bigint`, `$3::bigint`), args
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
		ORDER BY after_id ` + direction(q.newestFirst) + `)`
	const rest = `(SELECT coalesce((SELECT last_id FROM sluice.span WHERE queue_id = $1 ORDER BY after_id DESC LIMIT 1), 0) AS above,
		$3::bigint AS below)`
	ranges := spans + ` UNION ALL ` + rest
	if q.newestFirst {
		ranges = rest + ` UNION ALL ` + spans
	}
	return `SELECT c.* FROM (` + ranges + ` OFFSET 0) r,
		LATERAL (` + between(`greatest(r.above, $2)`, `least(r.below, $3)`) + `) c LIMIT $4`, args
}
