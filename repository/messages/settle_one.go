package messages

import (
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A queue in strict order waits for one commit after each message. So one message that gets an outcome has a statement
// of its own, which takes a quarter less time than the general ones.

// settleOneSQL returns that statement. It gives the queue's revision and contested_id.
//
//   - $1, $2: the lease's queue and epoch
//   - $3, $4, $5: the message's id, version and size
//   - $6 to $15: the columns of outcome, from state to body
//
// Between the lease and the inserts comes check, a condition that the message is still queued. ctes are what it needs.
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
