package search

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// OpenInTrace returns the first errored, shelved, queued and delayed message of a trace in each queue, among the ids
// above after. It examines up to limit messages of each of those states in each queue, so its cost does not depend on
// the size of the trace. sure is false if a further message in those states may belong to the trace.
func OpenInTrace(ctx context.Context, db *repository.DB, trace [16]byte, after int64, limit int) (ids []int64, sure bool, err error) {
	const examine = `
		SELECT count(*) AS examined,
		       min(id) FILTER (WHERE (SELECT trace_id FROM sluice.message WHERE queue_id = q.id AND id = u.id) = $1) AS id`
	waiting := fragment.Waiting{Queue: `q.id`, Columns: `id`, Above: `$2`, Where: `delayed = s.delayed`, Limit: `$3`}
	err = db.Console.QueryRow(ctx, `
		SELECT coalesce(array_agg(f.id ORDER BY f.rank, f.id) FILTER (WHERE f.id IS NOT NULL), '{}'), coalesce(max(f.examined) < $3, true)
		FROM sluice.queue q, LATERAL (
			SELECT s.rank, e.* FROM (VALUES (1, 'errored'::sluice.state), (4, 'shelved')) AS s (rank, state), LATERAL (`+examine+`
				FROM (SELECT id FROM sluice.outcome WHERE state = s.state AND queue_id = q.id AND id > $2 ORDER BY id LIMIT $3) u) e
			UNION ALL
			SELECT s.rank, e.* FROM (VALUES (2, false), (3, true)) AS s (rank, delayed), LATERAL (`+examine+` FROM `+waiting.SQL()+` u) e
		) f`, trace, after, limit).Scan(&ids, &sure)
	return ids, sure, err
}
