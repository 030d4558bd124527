package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Settlement is the result of one attempt of a queued message. Its Progress is what the message has from now on.
// To settle an attempt is to store this result. The message may still wait afterwards.
type Settlement struct {
	Ref record.Ref
	record.Progress
	// Relabels says that the stored message gets the key and the rule of Ref, and these Fields.
	Relabels bool
	Fields   map[string]string
	// Probe is set if the attempt was a probe.
	Probe *Probe
}

// Settle stores the settlements and their successors, in one commit and one round trip. It returns the queue's
// revision. It fails with [repository.ErrNotOwner] if the lease has ended, and with [repository.ErrStale] if a message
// may have been settled already. [Unsettled] then reports which settlements are left.
//
// After any error other than those defined in [repository], the commit may have succeeded. It is safe to call
// Settle again, on the same Settler.
func (st *Settler) Settle(
	ctx context.Context, db *repository.DB, lease repository.Lease, settlements []*Settlement, successors ...*Insert,
) (revision int64, err error) {
	var batch pgx.Batch
	AddLocks(&batch, successors)
	addSettle(&batch, lease, settlements, st.check(settlements)).QueryRow(func(row pgx.Row) error { return row.Scan(&revision) })
	addPutBack(&batch, lease.Queue, settlements)
	var erased, restricted []int64
	for _, s := range settlements {
		if s.ErasesBody {
			erased = append(erased, s.Ref.ID)
		}
		if s.Relabels {
			AddRelabel(&batch, lease.Queue, s.Ref, s.Fields)
		}
		if s.Probe != nil {
			addProbeOutcome(&batch, lease.Queue, s.Probe)
		}
		if s.Split != nil {
			addEmptySplit(&batch, s.Split)
		}
		if s.FinalRestricted {
			restricted = append(restricted, s.Ref.ID)
		}
	}
	if restricted != nil {
		batch.Queue(RestrictFinalSQL, int32(lease.Queue), restricted)
	}
	if erased != nil {
		batch.Queue(EraseSQL, int32(lease.Queue), erased)
	}
	for _, in := range successors {
		AddInsert(db, &batch, in)
	}
	err = db.Send(ctx, &batch)
	return revision, repository.TranslateError(err)
}

// RestrictFinalSQL marks the messages $2 of the queue $1 as restricted in their final form.
const RestrictFinalSQL = `
	UPDATE sluice.message SET final_restricted = true WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id AND NOT restricted AND NOT final_restricted)
		FROM unnest($2::bigint[]) AS u (id)))`

// Unsettled reports for each settlement whether it is not stored yet, that is, whether its message is still queued at
// the same version.
func Unsettled(ctx context.Context, db *repository.DB, queue record.QueueID, all []*Settlement) (unsettled []bool, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT ARRAY(
			SELECT EXISTS (
				SELECT FROM sluice.message m, LATERAL `+fragment.ProgressRowSQL+` s
				WHERE m.queue_id = $1 AND m.id = u.id AND s.state = 'queued' AND s.turn = u.turn OFFSET 0)
			FROM unnest($2::bigint[], $3::int[]) AS u (id, turn))`, int32(queue),
		pg.Column(all, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(all, func(s *Settlement) int32 { return s.Ref.Version }),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&unsettled) })
	err = db.Send(ctx, &batch)
	return unsettled, err
}
