package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// dailySQL has the stored daily totals, and those of the tallies that are not folded yet. One statement reads both,
// so each commit counts once.
const dailySQL = `(
	SELECT day, queue_id, received, processed, filtered, errored, requeued, moved, estimated FROM sluice.daily_total
	UNION ALL
	SELECT t.*, false FROM (SELECT queue_id AS id, horizon FROM sluice.total) c, LATERAL (
		SELECT day, queue_id, ` + fragment.DailySumsSQL + ` FROM sluice.tally
		WHERE queue_id = c.id AND xid >= c.horizon GROUP BY day, queue_id) t
	WHERE ` + fragment.AnyDailyCountSQL + `)`

// DailyTotals returns the totals of the days that begin at from or later, and before until, by day and then by name.
// The queue 0 stands for all queues. A day on which a queue did nothing is left out.
func DailyTotals(ctx context.Context, db *repository.DB, queue record.QueueID, from, until time.Time) ([]telemetry.DailyTotal, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT d.day, q.channel, q.name, sum(received)::bigint, sum(processed)::bigint, sum(filtered)::bigint, sum(errored)::bigint,
		       sum(requeued)::bigint, sum(moved)::bigint, bool_or(estimated)
		FROM `+dailySQL+` d, LATERAL (SELECT channel, name FROM sluice.queue WHERE id = d.queue_id OFFSET 0) q
		WHERE d.day >= $2::date AND d.day < $3::date AND $1::int IN (0, d.queue_id)
		GROUP BY d.day, q.channel, q.name, d.queue_id ORDER BY d.day, q.channel, q.name, d.queue_id`,
		int32(queue), from.UTC(), until.UTC())
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (t telemetry.DailyTotal, err error) {
		err = row.Scan(&t.Day, &t.Channel, &t.Queue, &t.Received, &t.Processed, &t.Filtered, &t.Errored, &t.Requeued, &t.Moved, &t.Estimated)
		return t, err
	})
}

// FirstCountedDay returns the first day for which any queue has stored totals, or zero.
func FirstCountedDay(ctx context.Context, db *repository.DB) (time.Time, error) {
	var day *time.Time
	err := db.Console.QueryRow(ctx, `SELECT min(day) FROM `+dailySQL+` d`).Scan(&day)
	return pg.TimeOrZero(day), err
}
