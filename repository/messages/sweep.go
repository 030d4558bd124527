package messages

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/devicestate"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// SweepStep deletes some expired rows that no message's purge deletes: source ids, dedup keys, receipts, journal
// entries, splits and finished jobs. It reports whether more may be left.
func SweepStep(ctx context.Context, db *repository.DB) (more bool, err error) {
	var batch pgx.Batch
	noteMore := func(tag pgconn.CommandTag) error { //nolint:unparam // pgx requires the result
		more = more || tag.RowsAffected() >= repository.DeleteStep
		return nil
	}
	sweep := func(table, past string, cutoff time.Time) {
		batch.Queue(`
			DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+table+` WHERE `+past+` < $3 AND (SELECT pg_try_advisory_xact_lock($1, 0)) LIMIT $2))`,
			fragment.LockSweep, repository.DeleteStep, cutoff,
		).Exec(noteMore)
	}
	sweep("sluice.arrival", "expires_at", time.Now())
	sweep("sluice.receipt", "expires_at", time.Now())
	sweep("sluice.job", "finished_at", time.Now().Add(-jobRetention))
	batch.Queue(devicestate.SweepJournalSQL, repository.DeleteStep).Exec(noteMore)
	batch.Queue(sweepSplitsSQL, repository.DeleteStep, time.Now().Add(-splitRetention)).Exec(noteMore)
	err = db.Send(ctx, &batch)
	return more, err
}

// RecordMaintenance records that maintenance has just finished for some queues, and how many messages it purged from
// each.
func RecordMaintenance(ctx context.Context, db *repository.DB, purged map[record.QueueID]int64) error {
	var batch pgx.Batch
	for queue, n := range purged {
		batch.Queue(`
			INSERT INTO sluice.maintenance (queue_id, finished_at, purged) VALUES ($1, now(), $2)
			ON CONFLICT (queue_id) DO UPDATE SET finished_at = now(), purged = $2`, int32(queue), n)
	}
	return db.Send(ctx, &batch)
}

// jobRetention is how long a finished job is kept. For that long it can be viewed, and its token prevents a repeat.
const jobRetention = 7 * 24 * time.Hour
