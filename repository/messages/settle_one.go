package messages

import (
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A queue in strict order waits for one commit after each message. So one message that gets an outcome has a statement
// of its own, which takes a quarter less time than the general ones.

// A Settler stores the results of all attempts under one lease. The zero value is ready for concurrent use.
//
// [settleFreshSQL] does not check that its message is still fresh. The Settler makes that safe. It uses the statement only
// for a message that it has not sent before. If it sends the message again while that commit may still arrive,
// it raises the queue's contested_id, which makes a late commit fail.
type Settler struct {
	mu sync.Mutex
	// checkedThrough is the highest of the ids that have been sent, and of the queue's contested_id as last read.
	checkedThrough int64
	// unconfirmed has the ids that were sent with settleFreshSQL, and are not known to be settled.
	unconfirmed []int64
}

// begin notes that settlements are about to be sent. It reports whether [addSettleOne] may store them.
// Otherwise contested is the id to which the commit must raise the queue's contested_id, or 0.
func (st *Settler) begin(all []*Settlement) (alone bool, contested int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(all) == 1 && !all[0].State.Waits() {
		alone = all[0].Ref.Version > 0 || all[0].Ref.ID > st.checkedThrough
	}
	for _, s := range all {
		st.checkedThrough = max(st.checkedThrough, s.Ref.ID)
		if slices.Contains(st.unconfirmed, s.Ref.ID) {
			contested = max(contested, s.Ref.ID)
		}
	}
	if alone && all[0].wasFresh() {
		st.unconfirmed = append(st.unconfirmed, all[0].Ref.ID)
	}
	return alone, contested
}

// confirm notes that settlements are stored, and that the queue had this contested_id.
func (st *Settler) confirm(all []*Settlement, contestedID int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.checkedThrough = max(st.checkedThrough, contestedID)
	st.unconfirmed = slices.DeleteFunc(st.unconfirmed, func(id int64) bool {
		return id <= contestedID || slices.ContainsFunc(all, func(s *Settlement) bool { return s.Ref.ID == id })
	})
}

// wasFresh reports whether the message was fresh when its attempt began.
func (s *Settlement) wasFresh() bool { return s.Ref.Fresh && s.Ref.Version == 0 }

// settleOneSQL returns the statement for one message. It gives the queue's revision and contested_id.
//
//   - $1, $2: the lease's queue and epoch
//   - $3, $4, $5: the message's id, version and size
//   - $6 to $15: the columns of outcome, from state to body
//
// check is a condition that the message is still queued, and ctes are what it needs.
func settleOneSQL(ctes, check string) string {
	return `
	WITH ` + ctes + ` outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, turn, state, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		VALUES ($1, $3, $4 + 1, $6::text::sluice.state, $7, $8, $9, $10, $11, $12, $13, nullif($14, ''), $15)),
	tally AS (` + fragment.TallySQL(`SELECT 'queued', $6, 1, $5::int`, fragment.ByAttempt) + `)
	SELECT CASE WHEN revision IS NULL THEN ` + fragment.RefuseNotOwnerSQL + ` WHEN ` + check + ` THEN revision
	            ELSE ` + fragment.RefuseStaleSQL + ` END, contested_id
	FROM (SELECT) one LEFT JOIN (SELECT revision, contested_id` + fragment.LeaseSQL + `) q ON true`
}

var (
	// settleFreshSQL reads no table of messages. Above contested_id, only this commit can end a message's being fresh.
	settleFreshSQL   = settleOneSQL(``, `$3 > contested_id`)
	settlePendingSQL = settleOneSQL(
		`deleted AS (DELETE FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = $3 AND turn = $4 RETURNING 1),`,
		`EXISTS (SELECT FROM deleted)`)
)

func addSettleOne(batch *pgx.Batch, lease repository.Lease, s *Settlement) *pgx.QueuedQuery {
	sql := settlePendingSQL
	if s.wasFresh() {
		sql = settleFreshSQL
	}
	return batch.Queue(sql, int32(lease.Queue), lease.Epoch, s.Ref.ID, s.Ref.Version, s.Ref.Size, string(s.State),
		s.Attempts, s.Requeues, s.FullSize, s.Device, record.ValidText(s.Reason), s.History, s.heldKey(), s.FinalMeta, s.FinalBody)
}
