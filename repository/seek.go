package repository

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
)

// Ids rise with the time of arrival, but only roughly: the nodes' clocks
// differ, and a message that waited at a quota is older than its neighbours.
// A seek finds every message that is out of its place by less than either of these.
const (
	seekSlack  = time.Minute
	seekPlaces = 1000
)

// bisectSQL halves the ids from $2 to $3 of the queue $1 until it has the last
// before the time $4. Where the times are out of order, it finds one such place of several.
const bisectSQL = `
	WITH RECURSIVE span (low, high) AS (
		SELECT $2::bigint, least($3::bigint, coalesce(` + lastIDSQL + `, 0) + 1)
		UNION ALL
		SELECT CASE WHEN early THEN middle ELSE low END, CASE WHEN early THEN high ELSE middle END
		FROM span, LATERAL (SELECT low + (high - low) / 2 AS middle) h, LATERAL (
			SELECT (SELECT received_at < $4 FROM sluice.message WHERE queue_id = $1 AND id >= middle ORDER BY id LIMIT 1) AS early OFFSET 0) p
		WHERE high - low > 1)
	SELECT low FROM span WHERE high - low <= 1`

// Each of these gives a place, and the farthest of the $6 messages outside it that belongs inside the time $5, or 0.
const (
	seekSinceSQL = `SELECT low, coalesce((SELECT min(id) FILTER (WHERE received_at >= $5) FROM (
		SELECT id, received_at FROM sluice.message WHERE queue_id = $1 AND id <= low ORDER BY id DESC LIMIT $6) m), 0) FROM (` + bisectSQL + `) b`
	seekUntilSQL = `SELECT low, coalesce((SELECT max(id) FILTER (WHERE received_at < $5) FROM (
		SELECT id, received_at FROM sluice.message WHERE queue_id = $1 AND id > low ORDER BY id LIMIT $6) m), 0) FROM (` + bisectSQL + `) b`
)

// seek returns two ids between which lie the messages of the filter's times.
func seek(ctx context.Context, q querier, queue QueueID, f Filter) (above, below int64, err error) {
	var place, stray int64
	look := func(sql string, low, high int64, t time.Time, slack time.Duration) error {
		rows, _ := q.Query(ctx, sql, int32(queue), low, high, t.Add(slack), t, seekPlaces)
		_, err := pgx.ForEachRow(rows, []any{&place, &stray}, func() error { return nil })
		return err
	}
	below = math.MaxInt64
	if !f.Since.IsZero() {
		for stray = math.MaxInt64; stray != 0; above = place {
			if err := look(seekSinceSQL, 0, stray, f.Since, -seekSlack); err != nil {
				return 0, 0, err
			}
		}
	}
	for more := !f.Until.IsZero(); more; more, below = stray != 0, place+1 {
		if err := look(seekUntilSQL, stray, math.MaxInt64, f.Until, seekSlack); err != nil {
			return 0, 0, err
		}
	}
	return above, below, nil
}
