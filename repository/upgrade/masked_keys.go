package upgrade

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/messages"
)

// MaskedKeys returns the ids of a queue's next messages whose keys may have been stored with a secret masked. Each
// needs [Unmask].
func MaskedKeys(ctx context.Context, db *repository.DB, queue record.QueueID) (ids []int64, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT ARRAY(SELECT id FROM sluice.masked_key WHERE queue_id = $1 ORDER BY id LIMIT 100)`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&ids) })
	err = db.Send(ctx, &batch)
	return ids, err
}

// MaskedKey returns one of the messages that [MaskedKeys] lists. Its Key is empty if it has been purged.
func MaskedKey(ctx context.Context, db *repository.DB, queue record.QueueID, id int64) (record.Message, error) {
	m := record.Message{ID: id}
	var batch pgx.Batch
	pg.AddQuery(&batch, `
		SELECT m.key, nullif(m.fields, '')::json, `+fragment.BodySQL+`, m.meta, s.body, coalesce(s.meta, '')
		FROM sluice.message m, LATERAL `+fragment.ProgressRowSQL+` s WHERE m.queue_id = $1 AND m.id = $2`,
		[]any{int32(queue), id}, []any{&m.Key, &m.Fields, &m.Body, &m.Meta, &m.FinalBody, &m.FinalMeta}, func() {})
	err := db.Send(ctx, &batch)
	return m, err
}

// An Unmasking is a message's new key, rule and fields.
type Unmasking struct {
	Ref record.Ref
	// OldKey is the key as it was stored. If it is empty, the message is not changed.
	OldKey string
	Fields map[string]string
}

// Unmask gives messages their new keys, also where they hold a key. If the old key is paused, the new key is paused
// too. The old key's pause ends once no waiting message has that key.
func Unmask(ctx context.Context, db *repository.DB, lease repository.Lease, all []Unmasking) error {
	queue := int32(lease.Queue)
	var batch pgx.Batch
	batch.Queue(`SELECT `+fragment.FenceSQL, queue, lease.Epoch)
	for _, u := range all {
		batch.Queue(`DELETE FROM sluice.masked_key WHERE queue_id = $1 AND id = $2`, queue, u.Ref.ID)
		if u.OldKey == "" {
			continue
		}
		messages.AddRelabel(&batch, lease.Queue, u.Ref, u.Fields)
		batch.Queue(`UPDATE sluice.pending SET key = $3, order_rule = $4 WHERE ctid = `+fragment.PendingPlaceSQL(`id = $2`),
			queue, u.Ref.ID, u.Ref.Key, int32(u.Ref.OrderRule))
		batch.Queue(`UPDATE sluice.outcome SET held_key = $3 WHERE state = 'errored' AND queue_id = $1 AND id = $2 AND held_key IS NOT NULL`,
			queue, u.Ref.ID, u.Ref.Key)
		if u.OldKey == u.Ref.Key {
			continue
		}
		batch.Queue(`
			INSERT INTO sluice.paused_key (queue_id, key, paused_at, paused_by, reason)
			SELECT $1, $3, paused_at, paused_by, reason FROM sluice.paused_key WHERE queue_id = $1 AND key = $2 ON CONFLICT DO NOTHING`,
			queue, u.OldKey, u.Ref.Key)
		batch.Queue(`DELETE FROM sluice.paused_key WHERE queue_id = $1 AND key = $2 AND NOT `+fragment.KeyWaitsSQL(`$1`, `$2`),
			queue, u.OldKey)
	}
	return repository.TranslateError(db.Send(ctx, &batch))
}

// MaskedClaims returns a queue's next dedup keys that may have been stored with a secret masked, by message id. Each
// needs [UnmaskClaims].
func MaskedClaims(ctx context.Context, db *repository.DB, queue record.QueueID) (map[int64]string, error) {
	claims := map[int64]string{}
	var batch pgx.Batch
	var id int64
	var key string
	pg.AddQuery(&batch, `SELECT id, key FROM sluice.masked_claim WHERE queue_id = $1 ORDER BY id LIMIT 100`,
		[]any{int32(queue)}, []any{&id, &key}, func() { claims[id] = key })
	return claims, db.Send(ctx, &batch)
}

// UnmaskClaims replaces masked dedup keys with the exact ones. Both maps are by message id.
func UnmaskClaims(ctx context.Context, db *repository.DB, queue record.QueueID, masked, exact map[int64]string) error {
	var batch pgx.Batch
	for _, id := range slices.Sorted(maps.Keys(masked)) {
		batch.Queue(`
			UPDATE sluice.arrival SET source_id = $4
			WHERE sluice.source_hash(source_id) = sluice.source_hash($3) AND source_id = $3
			  AND queue_id = $1 AND source = '`+messages.DedupSource+`' AND message_id = $2`, int32(queue), id, masked[id], exact[id])
		batch.Queue(`DELETE FROM sluice.masked_claim WHERE queue_id = $1 AND id = $2`, int32(queue), id)
	}
	return db.Send(ctx, &batch)
}
