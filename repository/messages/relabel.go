package messages

import (
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
)

// AddRelabel adds the statements that give a stored message the key and rule of ref, and new fields.
func AddRelabel(batch *pgx.Batch, queue record.QueueID, ref record.Ref, fields map[string]string) {
	encoded := encodeFields(fields)
	batch.Queue(`
		DELETE FROM sluice.field WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.field WHERE sluice.fold(value) = sluice.fold(f.value) AND queue_id = $1 AND name = f.key AND message_id = $2)
			FROM sluice.message m, json_each_text(nullif(m.fields, '')::json) f WHERE m.queue_id = $1 AND m.id = $2))`, int32(queue), ref.ID)
	batch.Queue(`
		INSERT INTO sluice.field (message_id, queue_id, name, value) SELECT $2, $1, key, value FROM json_each_text(nullif($3, '')::json)`,
		int32(queue), ref.ID, encoded)
	batch.Queue(`UPDATE sluice.message SET key = $3, order_rule = $4, fields = $5 WHERE queue_id = $1 AND id = $2`,
		int32(queue), ref.ID, ref.Key, int32(ref.OrderRule), encoded)
}
