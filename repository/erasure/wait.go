package erasure

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// An attempt that is in flight when its message is removed can store no result. But until it ends, its
// devices can still write events and journal entries. So an erasure waits for it before it scrubs those.
//
// The owner applies a command only while its message is not in a lane. An erasure therefore stores a
// command without effect for each waiting message that it removes, and waits until those are gone.

// maxMarkers limits the commands of one queue, because its lanes stand still while the owner applies them.
// The oldest messages are removed first, and those are the ones that can be in flight.
const maxMarkers = 500

func addAttemptMarkers(batch *pgx.Batch, queue record.QueueID, ids []int64) {
	batch.Queue(`
		INSERT INTO sluice.wish (queue_id, message_id, attempts, skip, erases, entry)
		SELECT $1, id, -1, false, false, '' FROM unnest($2::bigint[]) AS u (id)
		LIMIT greatest(0, $3 - (SELECT count(*) FROM sluice.wish WHERE queue_id = $1))
		ON CONFLICT DO NOTHING`, int32(queue), ids, maxMarkers)
}

// liveNodeSQL is true if the node n runs. $2 must be [fragment.NodeTimeout].
const liveNodeSQL = `CASE WHEN n.seen_at >= now() - $2::interval THEN NOT pg_try_advisory_xact_lock_shared(n.id) ELSE false END`

// awaitAttempts goes on once no live owner has a command for an erased message. It then asks the nodes to store their events.
func (r *run) awaitAttempts(ctx context.Context) error {
	var inFlight bool
	err := r.tx.QueryRow(ctx, `
		SELECT EXISTS (
			SELECT FROM sluice.wish t, sluice.queue q, sluice.node n
			WHERE q.id = t.queue_id AND n.id = q.owner AND `+liveNodeSQL+` AND `+erasedSQL("t.message_id")+`)`,
		r.id, fragment.NodeTimeout).Scan(&inFlight)
	if err != nil || inFlight {
		r.pause = waitPause
		return err
	}
	r.begin(awaitingEvents)
	var batch pgx.Batch
	batch.Queue(`DELETE FROM sluice.wish t WHERE `+erasedSQL("t.message_id"), r.id)
	batch.Queue(`UPDATE sluice.erasure SET unflushed = ARRAY(SELECT id FROM sluice.node) WHERE id = $1`, r.id)
	return r.tx.SendBatch(ctx, &batch).Close()
}

// awaitEvents goes on once every live node has stored its events. A node holds back repeated events for up to a minute.
func (r *run) awaitEvents(ctx context.Context) error {
	var waits bool
	err := r.tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM sluice.erasure e, sluice.node n WHERE e.id = $1 AND n.id = ANY (e.unflushed) AND `+liveNodeSQL+`)`,
		r.id, fragment.NodeTimeout).Scan(&waits)
	if waits {
		r.pause = waitPause
	} else {
		r.begin(scanningMessages)
	}
	return err
}

// Running reports whether any erasure runs, and returns those that wait for this node to store its events.
func Running(ctx context.Context, db *repository.DB) (running bool, awaitEvents []int64, err error) {
	err = db.Work.QueryRow(ctx, `
		SELECT count(*) > 0, array_agg(id) FILTER (WHERE $1 = ANY (unflushed)) FROM sluice.erasure WHERE finished_at IS NULL`,
		db.NodeID).Scan(&running, &awaitEvents)
	return running, awaitEvents, err
}

// ConfirmEvents tells erasures that this node has stored its events.
func ConfirmEvents(ctx context.Context, db *repository.DB, erasures []int64) error {
	_, err := db.Work.Exec(ctx, `UPDATE sluice.erasure SET unflushed = array_remove(unflushed, $1) WHERE id = ANY ($2)`, db.NodeID, erasures)
	return err
}
