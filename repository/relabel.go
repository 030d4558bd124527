package repository

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// queueRelabel adds the statements that give a stored message the key and rule of ref, and new fields.
func queueRelabel(batch *pgx.Batch, queue QueueID, ref Ref, fields map[string]string) {
	encoded := encodeFields(fields)
	batch.Queue(`
		DELETE FROM sluice.field WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.field WHERE value = f.value AND queue_id = $1 AND name = f.key AND message_id = $2)
			FROM sluice.message m, json_each_text(nullif(m.fields, '')::json) f WHERE m.queue_id = $1 AND m.id = $2))`, int32(queue), ref.ID)
	batch.Queue(`
		INSERT INTO sluice.field (message_id, queue_id, name, value) SELECT $2, $1, key, value FROM json_each_text(nullif($3, '')::json)`,
		int32(queue), ref.ID, encoded)
	batch.Queue(`UPDATE sluice.message SET key = $3, order_rule = $4, fields = $5 WHERE queue_id = $1 AND id = $2`,
		int32(queue), ref.ID, ref.Key, int32(ref.Rule), encoded)
}

// A MaskedKey is an unfinished message whose key an earlier version may have stored with a secret masked.
type MaskedKey struct {
	ID     int64
	Key    string
	Fields map[string]string
	// Received and Resume are the message as it was received and as it will resume. Resume's parts are empty where they are the same.
	Received, Resume Content
}

// MaskedKeys returns the ids of the next few of a queue's messages that wait for [DB.Unmask].
func (db *DB) MaskedKeys(ctx context.Context, queue QueueID) (ids []int64, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT ARRAY(SELECT id FROM sluice.masked_key WHERE queue_id = $1 ORDER BY id LIMIT 100)`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&ids) })
	err = db.send(ctx, &batch)
	return ids, err
}

// MaskedKey returns one of them. Its Key is empty if it has been purged.
func (db *DB) MaskedKey(ctx context.Context, queue QueueID, id int64) (MaskedKey, error) {
	m := MaskedKey{ID: id}
	var batch pgx.Batch
	queueEach(&batch, `
		SELECT m.key, nullif(m.fields, '')::json, `+bodySQL+`, m.meta, s.body, coalesce(s.meta, '')
		FROM sluice.message m, LATERAL `+standingSQL+` s WHERE m.queue_id = $1 AND m.id = $2`,
		[]any{int32(queue), id}, []any{&m.Key, &m.Fields, &m.Received.Body, &m.Received.Meta, &m.Resume.Body, &m.Resume.Meta}, func() {})
	err := db.send(ctx, &batch)
	return m, err
}

// An Unmasking is the key, rule and fields that a message is to have in place of those that were stored under Was.
type Unmasking struct {
	Ref    Ref
	Was    string
	Fields map[string]string
}

// Unmask changes the messages, with their holds. A pause of the old key also goes to the new, and ends once no message is left under the old.
func (db *DB) Unmask(ctx context.Context, lease Lease, all []Unmasking) error {
	queue := int32(lease.Queue)
	var batch pgx.Batch
	batch.Queue(`SELECT `+fenceSQL, queue, lease.Epoch)
	for _, u := range all {
		batch.Queue(`DELETE FROM sluice.masked_key WHERE queue_id = $1 AND id = $2`, queue, u.Ref.ID)
		if u.Was == "" {
			continue
		}
		queueRelabel(&batch, lease.Queue, u.Ref, u.Fields)
		batch.Queue(`UPDATE sluice.pending SET key = $3, order_rule = $4 WHERE queue_id = $1 AND `+delayedOrNot+` AND id = $2`,
			queue, u.Ref.ID, u.Ref.Key, int32(u.Ref.Rule))
		batch.Queue(`UPDATE sluice.outcome SET held_key = $3 WHERE state = 'errored' AND queue_id = $1 AND id = $2 AND held_key IS NOT NULL`,
			queue, u.Ref.ID, u.Ref.Key)
		if u.Was == u.Ref.Key {
			continue
		}
		batch.Queue(`
			INSERT INTO sluice.paused_key (queue_id, key, paused_at, paused_by, reason)
			SELECT $1, $3, paused_at, paused_by, reason FROM sluice.paused_key WHERE queue_id = $1 AND key = $2 ON CONFLICT DO NOTHING`,
			queue, u.Was, u.Ref.Key)
		batch.Queue(`
			DELETE FROM sluice.paused_key WHERE queue_id = $1 AND key = $2
			AND (SELECT id FROM sluice.pending WHERE queue_id = $1 AND key <> '' AND (key, id) > ($2, 0) AND key <= $2 ORDER BY key, id LIMIT 1) IS NULL`,
			queue, u.Was)
	}
	return refusal(db.send(ctx, &batch))
}

// MaskedClaims returns the next few dedup keys of a queue that wait for [DB.UnmaskClaims], by their messages' ids.
func (db *DB) MaskedClaims(ctx context.Context, queue QueueID) (map[int64]string, error) {
	claims := map[int64]string{}
	var batch pgx.Batch
	var id int64
	var key string
	queueEach(&batch, `SELECT id, key FROM sluice.masked_claim WHERE queue_id = $1 ORDER BY id LIMIT 100`,
		[]any{int32(queue)}, []any{&id, &key}, func() { claims[id] = key })
	return claims, db.send(ctx, &batch)
}

// UnmaskClaims gives the dedup keys that messages have claimed their exact form. Both maps are by message id.
func (db *DB) UnmaskClaims(ctx context.Context, queue QueueID, masked, exact map[int64]string) error {
	var batch pgx.Batch
	for _, id := range slices.Sorted(maps.Keys(masked)) {
		batch.Queue(`
			UPDATE sluice.arrival SET source_id = $4
			WHERE hashtextextended(source_id, 0) = hashtextextended($3, 0) AND source_id = $3
			  AND queue_id = $1 AND source = '`+dedupSource+`' AND message_id = $2`, int32(queue), id, masked[id], exact[id])
		batch.Queue(`DELETE FROM sluice.masked_claim WHERE queue_id = $1 AND id = $2`, int32(queue), id)
	}
	return db.send(ctx, &batch)
}
