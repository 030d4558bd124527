package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
)

// EraseSQL erases the bodies, as received, of the messages $2 of the queue $1. It also erases their metadata, unless
// that came from a source: a device may have copied the body into the metadata.
const EraseSQL = `
	WITH message AS (
		UPDATE sluice.message SET body = NULL, meta = CASE WHEN ahead THEN meta ELSE '{}' END WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id) FROM unnest($2::bigint[]) AS u (id)))
		RETURNING id)` + dropPiecesSQL

// EraseSettled erases every copy of the body of those messages that are in the given state. That includes quotes of
// the body in their histories and reasons. Messages in runs need [AddUnpack] first.
func EraseSettled(ctx context.Context, tx pgx.Tx, queue record.QueueID, state record.State, ids []int64) error {
	rows, _ := tx.Query(ctx, `
		SELECT u.id, o.history, o.reason FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.outcome WHERE state = $3 AND queue_id = $1 AND id = u.id AND earlier = 0 OFFSET 0) o`,
		int32(queue), ids, string(state))
	var batch pgx.Batch
	var erased []int64
	var id int64
	var history, reason string
	_, err := pgx.ForEachRow(rows, []any{&id, &history, &reason}, func() error {
		history, reason := record.RemoveContent(history, reason)
		erased = append(erased, id)
		batch.Queue(`UPDATE sluice.outcome SET body = NULL, meta = NULL, history = $3, reason = $4
			WHERE state = $5 AND queue_id = $1 AND id = $2`,
			int32(queue), id, history, record.ValidText(reason), string(state))
		return nil
	})
	if err != nil {
		return err
	}
	batch.Queue(EraseSQL, int32(queue), erased)
	return tx.SendBatch(ctx, &batch).Close()
}
