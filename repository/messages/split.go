package messages

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// ReadSplit returns a split, and how many of its parts are stored. It returns nil if there is no such split.
func ReadSplit(ctx context.Context, db *repository.DB, id [16]byte) (_ *record.Split, stored int64, err error) {
	const sql = `SELECT queue_id, message_id, trace_id, file_name, parts, hops, restricted, stored FROM sluice.split WHERE id = $1`
	s := record.Split{ID: id}
	err = db.Work.QueryRow(ctx, sql, id).Scan(&s.Queue, &s.Message, &s.TraceID, &s.FileName, &s.Parts, &s.Hops, &s.Restricted, &stored)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, 0, nil
	}
	return &s, stored, err
}

// A SplitCursor is a position among the splits of a queue, which are sorted by age. The zero value is the start.
type SplitCursor struct {
	createdAt time.Time
	id        [16]byte
}

// A SplitPage is what [FindEndedSplits] has found.
type SplitPage struct {
	// Ended are the splits whose stored parts have all ended. They lack no part, or have got none for [StalledAfter].
	Ended []record.SplitProgress
	// Examined counts the splits that were looked at, and Last is the position of the last of them.
	Examined int
	Last     SplitCursor
}

// StalledAfter is how long a file may store no part before it is reported.
const StalledAfter = 10 * time.Minute

// FindEndedSplits examines up to limit splits of a queue that are not completed, after a position.
func FindEndedSplits(ctx context.Context, db *repository.DB, queue record.QueueID, after SplitCursor, limit int) (page SplitPage, err error) {
	const open = `SELECT * FROM sluice.split WHERE queue_id = $1 AND completed_at IS NULL AND (created_at, id) > ($2, $3)
		ORDER BY created_at, id LIMIT $4`
	ended := `SELECT * FROM (` + open + `) s
		WHERE (stored = parts OR stored_at < now() - $5::interval AND NOT (SELECT ` + fragment.PausedSourceSQL + ` FROM sluice.queue q WHERE id = $1))
		  AND (SELECT true FROM ` + fragment.WaitingPartsSQL + ` LIMIT 1) IS NULL OFFSET 0`
	args := []any{int32(queue), after.createdAt, after.id, limit}
	var batch pgx.Batch
	batch.Queue(`SELECT created_at, id FROM (`+open+`) s`, args...).Query(func(rows pgx.Rows) error {
		tag, err := pgx.ForEachRow(rows, []any{&page.Last.createdAt, &page.Last.id}, func() error { return nil })
		page.Examined = int(tag.RowsAffected())
		return err
	})
	batch.Queue(fragment.SplitProgressSQL(ended), append(args, StalledAfter)...).Query(func(rows pgx.Rows) (err error) {
		page.Ended, err = pgx.CollectRows(rows, fragment.ScanSplitProgress)
		return err
	})
	err = db.Send(ctx, &batch)
	return page, err
}

// HasUnstoredParts reports whether a file is under way into a queue.
func HasUnstoredParts(ctx context.Context, db *repository.DB, queue record.QueueID) (found bool, err error) {
	const sql = `SELECT EXISTS (SELECT FROM sluice.split WHERE queue_id = $1 AND completed_at IS NULL AND stored < parts)`
	err = db.Work.QueryRow(ctx, sql, int32(queue)).Scan(&found)
	return found, err
}

// ResumeSplit records that the source has taken up a file again, if its split lacks parts.
func ResumeSplit(ctx context.Context, db *repository.DB, id [16]byte) error {
	_, err := db.Work.Exec(ctx, `UPDATE sluice.split SET stored_at = now(), completed_at = NULL WHERE id = $1 AND stored < parts`, id)
	return err
}

// CloseFailedSplit marks a split that lacks parts as completed. More parts open it again.
func CloseFailedSplit(ctx context.Context, db *repository.DB, id [16]byte) error {
	_, err := db.Work.Exec(ctx, `UPDATE sluice.split SET completed_at = now() WHERE id = $1 AND stored < parts`, id)
	return err
}

// CompleteSplits marks splits as completed, and stores their summaries in the same commit.
// It fails with [repository.ErrStale] if one of them is completed already, or has more parts by now.
func CompleteSplits(ctx context.Context, db *repository.DB, splits []record.SplitProgress, summaries ...*Insert) error {
	var batch pgx.Batch
	AddLocks(&batch, summaries)
	batch.Queue(`
		WITH completed AS (
			UPDATE sluice.split SET completed_at = now()
			WHERE id = ANY ($1) AND completed_at IS NULL AND stored = ($2::bigint[])[array_position($1, id)] RETURNING 1)
		SELECT `+fragment.RefuseStaleSQL+` WHERE (SELECT count(*) FROM completed) <> cardinality($1::uuid[])`,
		pg.Column(splits, func(s record.SplitProgress) [16]byte { return s.ID }),
		pg.Column(splits, func(s record.SplitProgress) int64 { return s.Stored }))
	for _, in := range summaries {
		AddInsert(db, &batch, in)
	}
	return repository.TranslateError(db.Send(ctx, &batch))
}

// splitRetention is the least time for which a split is kept after its last parts were stored.
const splitRetention = 7 * 24 * time.Hour

// sweepSplitsSQL deletes up to $1 splits whose parts are all purged, and were stored before $2. A split
// that still needs its summary or more parts stays.
const sweepSplitsSQL = `
	WITH swept AS (
		DELETE FROM sluice.split WHERE id = ANY (ARRAY(
			SELECT id FROM sluice.split WHERE purged = stored AND stored_at < $2 AND completed_at IS NOT NULL
			LIMIT $1 FOR UPDATE SKIP LOCKED))
		RETURNING id),
	ranges AS (DELETE FROM sluice.part_range WHERE split_id = ANY (ARRAY(SELECT id FROM swept)))
	SELECT FROM swept`
