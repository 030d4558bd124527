package messages

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Range selects the next waiting messages of a queue, in order of position: see [record.Ref.Position].
type Range struct {
	// After is the position to read on from, and Limit is the most rows to read.
	After int64
	Limit int
	// Key, unless it is empty, selects only the messages of that key.
	Key string
	// SkipHeld leaves out the messages that wait behind a hold, and SkipPaused those of a paused key.
	SkipHeld, SkipPaused bool
	// Horizon, unless it is zero, leaves out each message whose retry is beyond it, and the later messages of its key.
	Horizon Horizon
}

// args returns the arguments $3 to $7 of a statement that reads the range.
func (r Range) args() []any {
	return []any{r.Limit, r.SkipHeld, r.SkipPaused, pg.NullTime(r.Horizon.At), r.Horizon.ID}
}

// A Page is the result of reading a [Range]. All of it comes from one snapshot.
type Page struct {
	// Refs are the messages that are free to run.
	Refs []record.Ref
	// Through is the position up to which the range has been read.
	Through int64
	// More says that the read reached its limit, so more messages may follow.
	More bool
	// Blocked says that some messages were left out because of a hold, a paused key or the horizon.
	Blocked bool
	// Revision is the queue's revision: see [ControlState].
	Revision int64
}

// refColumns are the columns of pending that make a [record.Ref].
const refColumns = `id, turn, size, meta_size, key, order_rule, due_at,
	coalesce(octet_length(body), 0) + coalesce(octet_length(meta), 0) + octet_length(history) AS extra,
	coalesce(fix_position, 0) AS fix_position, coalesce(pace_job, 0) AS pace_job, coalesce(pace_gap, 0) AS pace_gap,
	resends > 0 AS requeued`

// positionSQL is the position of the message p, which has the [refColumns].
const positionSQL = `coalesce(nullif(p.fix_position, 0), p.id)`

// stoppedSQL is true if the message p of the queue $1 must be left out of a [Range]. That is so if it waits behind a
// hold (checked if $4), has a paused key (checked if $5), or is beyond the horizon $6, $7.
const stoppedSQL = `coalesce(p.key <> '' AND (
	$4 AND (SELECT min(` + fragment.OutcomePositionSQL + `) FROM sluice.outcome o WHERE queue_id = $1 AND held_key = p.key) < ` + positionSQL + ` OR
	$5 AND (SELECT true FROM sluice.paused_key WHERE queue_id = $1 AND key = p.key)) OR ` + beyondHorizonSQL + `, false)`

// readHead is the part that [readSQL] and [readKeySQL] share. Each row begins with the queue's revision and its
// highest id. If no message matches, the outer join still gives one row, with the message id 0.
const readHead = `
	SELECT q.revision, coalesce(` + lastIDSQL + `, 0),
	       coalesce(p.id, 0), coalesce(p.turn, 0), coalesce(p.size, 0), coalesce(p.meta_size, 0), coalesce(p.extra, 0),
	       coalesce(p.key, ''), coalesce(p.order_rule, 0), p.due_at,
	       coalesce(p.fix_position, 0), coalesce(p.pace_job, 0), coalesce(p.pace_gap, 0), coalesce(p.requeued, false),
	       coalesce(p.fresh, false), coalesce(p.delayed, false), ` + stoppedSQL + `
	FROM sluice.queue q LEFT JOIN LATERAL (`

// readOthersSQL returns the subquery for the messages that run at their ids, which all but fixes do.
func readOthersSQL(key, condition string) string {
	return fragment.Waiting{
		Queue: `$1`, Columns: `id AS position, ` + refColumns + `, delayed, fresh`, Above: `$2`, Key: key,
		Where: `w.fix_position IS NULL AND ` + condition, Limit: `$3`,
	}.SQL()
}

// readFixesSQL is the start of the subquery for the fixes. Conditions must follow it.
const readFixesSQL = `SELECT r.fix_position, ` + refColumns + `, delayed, false
	FROM sluice.pending r WHERE queue_id = $1 AND r.fix_position > $2 AND `

var (
	// readSQL reads up to $3 queued messages of the queue $1 after the position $2. $4 to $7 are those of [stoppedSQL].
	readSQL = readHead + readOthersSQL("", `NOT delayed`) + `
		UNION ALL (` + readFixesSQL + `NOT delayed ORDER BY r.fix_position LIMIT $3)
		ORDER BY position LIMIT $3) p ON true WHERE q.id = $1`
	// readKeySQL is readSQL for the key $8. It also gives delayed messages, which [Read] skips. It compares the key as
	// a range and not with =, so that only the index on keys can give the order.
	readKeySQL = readHead + readOthersSQL(`$8`, `true`) + `
		UNION ALL (` + readFixesSQL + `(key, r.fix_position) > ($8, $2) AND key <= $8 ORDER BY key, r.fix_position LIMIT $3)
		ORDER BY position LIMIT $3) p ON true WHERE q.id = $1`
)

// Read returns the next page of a range, without bodies.
func Read(ctx context.Context, db *repository.DB, queue record.QueueID, r Range) (page Page, err error) {
	sql := readSQL
	args := append([]any{int32(queue), r.After}, r.args()...)
	if r.Key != "" {
		sql = readKeySQL
		args = append(args, r.Key)
	}
	var batch pgx.Batch
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var ref record.Ref
		var due *time.Time
		var delayed, stopped bool
		targets := []any{
			&page.Revision, &page.Through, &ref.ID, &ref.Version, &ref.Size, &ref.MetaSize, &ref.ProgressSize,
			&ref.Key, &ref.OrderRule, &due, &ref.FixPosition, &ref.Pace.Job, (*int64)(&ref.Pace.Gap), &ref.Requeued,
			&ref.Fresh, &delayed, &stopped,
		}
		tag, err := pgx.ForEachRow(rows, targets, func() error {
			page.Blocked = page.Blocked || stopped
			ref.DueAt = pg.TimeOrZero(due)
			if ref.ID != 0 && !delayed && !stopped {
				page.Refs = append(page.Refs, ref)
			}
			return nil
		})
		page.More = ref.ID != 0 && tag.RowsAffected() == int64(r.Limit)
		if page.More {
			page.Through = ref.Position()
		}
		return err
	})
	err = db.Send(ctx, &batch)
	return page, err
}

// QueueDueMessages changes up to r.Limit delayed messages that are due at now to queued. It returns those that r does not
// leave out, and the time when the next delayed message is due, or zero. It fails with [repository.ErrNotOwner] if the
// lease has ended.
func QueueDueMessages(
	ctx context.Context, db *repository.DB, lease repository.Lease, now time.Time, r Range,
) (refs []record.Ref, next time.Time, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch)
	batch.Queue(`
		WITH due AS (
			UPDATE sluice.pending SET delayed = false, due_at = NULL, woke_at = greatest(due_at, tried_at) WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND delayed AND due_at <= $2 ORDER BY due_at, id LIMIT $3))
			RETURNING `+refColumns+`),
		tally AS (`+fragment.TallyEachSQL(`SELECT 'delayed', 'queued', size FROM due`, fragment.ByAttempt)+`)
		SELECT id, turn, size, meta_size, extra, key, order_rule, fix_position, pace_job, pace_gap, requeued
		FROM due p WHERE NOT `+stoppedSQL+` ORDER BY id`,
		append([]any{int32(lease.Queue), now}, r.args()...)...,
	).Query(func(rows pgx.Rows) (err error) {
		refs, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (ref record.Ref, err error) {
			err = row.Scan(&ref.ID, &ref.Version, &ref.Size, &ref.MetaSize, &ref.ProgressSize, &ref.Key, &ref.OrderRule,
				&ref.FixPosition, &ref.Pace.Job, (*int64)(&ref.Pace.Gap), &ref.Requeued)
			return ref, err
		})
		return err
	})
	var due *time.Time
	batch.Queue(`SELECT `+nextDueSQL, int32(lease.Queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&due) })
	err = db.Send(ctx, &batch)
	return refs, pg.TimeOrZero(due), repository.TranslateError(err)
}

// Oldest returns the first queued or delayed messages after an id, without their bodies and metadata.
func Oldest(ctx context.Context, db *repository.DB, queue record.QueueID, after int64, limit int) (oldest []*record.Message, err error) {
	var batch pgx.Batch
	const columns = `id, turn, size, key, ` + fragment.WaitingStateSQL + `, since, attempts, resends, history, fresh`
	queued := fragment.Waiting{Queue: `$1`, Columns: columns, Above: `$2`, Where: `NOT delayed`, Limit: `$3`}
	delayed := queued
	delayed.Where = `delayed`
	batch.Queue(queued.SQL()+` UNION ALL `+delayed.SQL()+` ORDER BY id LIMIT $3`, int32(queue), after, limit).Query(func(rows pgx.Rows) (err error) {
		oldest, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*record.Message, error) {
			m := new(record.Message)
			return m, row.Scan(&m.ID, &m.Version, &m.Size, &m.Key, &m.State, &m.QueuedAt, &m.Attempts, &m.Requeues, &m.History, &m.Fresh)
		})
		return err
	})
	err = db.Send(ctx, &batch)
	return oldest, err
}
