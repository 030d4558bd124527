package messages

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// purgeStepBytes is the total size of bodies after which a step takes no more messages.
const purgeStepBytes = 64 << 20

// Step purges the next messages of a queue, after the given id, that were settled in the state at the cutoff or
// before. It keeps an error that holds a key. next is the id after which the next step starts, or 0 at the end.
func (p *Purger) Step(
	ctx context.Context, db *repository.DB, queue record.QueueID, state record.State, cutoff time.Time, after int64,
) (purged int, next int64, err error) {
	key := purgeKey{queue, state}
	if after == 0 {
		after = p.start(key, cutoff)
	}
	// earliest becomes the earliest time at which a message that this step keeps was settled.
	var earliest time.Time
	err = pgx.BeginFunc(ctx, db.Work, func(tx pgx.Tx) error {
		// An outcome that is being committed now is not visible yet, and its time is a little in the past.
		if err := tx.QueryRow(ctx, `SELECT now() - $1::interval`, repository.WorkTimeout).Scan(&earliest); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			SELECT o.id, m.received_at, o.settled_at, m.size, o.held_key IS NULL AND o.settled_at <= $3 FROM (
				SELECT * FROM `+fragment.SettledSQL(`$1`, `$2`, `$4`, fragment.NoLimit, false)+` s LIMIT $5) o,
			LATERAL (SELECT received_at, size FROM sluice.message WHERE queue_id = $1 AND id = o.id OFFSET 0) m`,
			int32(queue), string(state), cutoff, after, repository.DeleteStep)
		var ids []int64
		var id, size, bytes int64
		var received, settled time.Time
		var due, pastCutoff bool
		tag, err := pgx.ForEachRow(rows, []any{&id, &received, &settled, &size, &due}, func() error {
			if bytes >= purgeStepBytes {
				return nil
			}
			// A message is settled after it is received. So once a message was received after the cutoff, no later one
			// is due.
			next = id
			pastCutoff = received.After(cutoff)
			if due {
				ids = append(ids, id)
				bytes += size
			} else if settled.Before(earliest) {
				earliest = settled
			}
			return nil
		})
		reachedEnd := next == id && tag.RowsAffected() < repository.DeleteStep
		if pastCutoff || reachedEnd {
			next = 0
		}
		if err != nil || ids == nil {
			return err
		}
		request := record.JobRequest{Action: record.Purge, Filter: record.Filter{State: state}}
		purged, _, err = ApplyAction(ctx, tx, record.Job{QueueID: queue, CreatedAt: cutoff, JobRequest: request}, ids)
		return err
	})
	if err == nil && next != 0 {
		p.remember(key, after, purgeMemo{next, earliest}, cutoff)
	}
	return purged, next, err
}

// memoMargin is how long messages must be from being due, for a memo to skip them.
const memoMargin = 10 * time.Minute

// A Purger purges messages that are past their retention. The zero value is ready for concurrent use.
//
// It remembers up to which id each queue has nothing due. Without that, every run would read again the old messages
// that were settled late, such as a million old errors that were just shelved. Those have the lowest ids, but are not
// due.
type Purger struct {
	mu    sync.Mutex
	memos map[purgeKey]purgeMemo
}

type purgeKey struct {
	queue record.QueueID
	state record.State
}

// A purgeMemo says that no message with an id up to through was settled before earliest, or will be.
type purgeMemo struct {
	through  int64
	earliest time.Time
}

// start returns the id after which a purge with this cutoff must begin. It drops a memo that the cutoff has reached.
func (p *Purger) start(key purgeKey, cutoff time.Time) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	memo := p.memos[key]
	if cutoff.Before(memo.earliest) {
		return memo.through
	}
	delete(p.memos, key)
	return 0
}

// remember extends the memo with a step that began after the given id. It does so only if the step continues the memo,
// and kept no message that is due soon.
func (p *Purger) remember(key purgeKey, after int64, step purgeMemo, cutoff time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	memo, known := p.memos[key]
	if memo.through != after || step.earliest.Sub(cutoff) < memoMargin {
		return
	}
	if known && memo.earliest.Before(step.earliest) {
		step.earliest = memo.earliest
	}
	if p.memos == nil {
		p.memos = map[purgeKey]purgeMemo{}
	}
	p.memos[key] = step
}
