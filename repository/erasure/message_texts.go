package erasure

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/messages"
)

// messageTexts are all texts of a message that can contain the value, apart from its bodies.
type messageTexts struct {
	key, sourceID, fields, meta, finalMeta, reason, history string

	state record.State
	rule  record.OrderRule
	// hasField says that the message has a value for the erasure's field.
	hasField bool
	// holds says that it holds its key, and blocksOthers that messages wait under that key. A change of the key would release them.
	holds, blocksOthers bool
}

func (r *run) readTexts(ctx context.Context, a address) (t messageTexts, err error) {
	err = r.tx.QueryRow(ctx, `
		SELECT m.key, m.source_id, m.fields, m.meta, coalesce(s.meta, ''), s.reason, s.history, s.state, m.order_rule, `+valueSQL("m")+` <> '',
		       s.holds, s.holds AND `+keyWaitsSQL("m")+`
		FROM sluice.message m, LATERAL `+fragment.ProgressRowSQL+` s WHERE m.queue_id = $1 AND m.id = $3`,
		int32(a.Queue), r.Field, a.ID,
	).Scan(&t.key, &t.sourceID, &t.fields, &t.meta, &t.finalMeta, &t.reason, &t.history,
		&t.state, &t.rule, &t.hasField, &t.holds, &t.blocksOthers)
	return t, err
}

// keyWaitsSQL returns a condition that is true if a message waits under the queue_id and key of a row.
func keyWaitsSQL(row string) string {
	return fragment.KeyWaitsSQL(row+`.queue_id`, row+`.key`)
}

// mention reports whether any of the texts mentions the value. history is for those that also have Sluice's own words.
func (t messageTexts) mention(content, history mention.Matcher) bool {
	return content.Replace("key", t.key) != t.key || content.In(t.sourceID) ||
		content.ReplaceInJSON(plainJSON, t.fields) != t.fields ||
		content.ReplaceInJSON(metaLayout, t.meta) != t.meta || content.ReplaceInJSON(metaLayout, t.finalMeta) != t.finalMeta ||
		history.In(t.reason) || history.ReplaceInJSON(historyLayout, t.history) != t.history
}

// writeTexts replaces the texts of a settled message, and removes its fields.
// It fails with [repository.ErrStale] if the message has changed since it was read.
func (r *run) writeTexts(ctx context.Context, a address, old, t messageTexts) error {
	var batch pgx.Batch
	batch.Queue(`
		WITH changed AS (
			UPDATE sluice.outcome SET meta = nullif($5, ''), reason = $6, history = $7, held_key = CASE WHEN held_key IS NOT NULL THEN $8 END
			WHERE state = $3 AND queue_id = $1 AND id = $2 AND history = $4 RETURNING 1)
		SELECT `+fragment.RefuseStaleSQL+` WHERE NOT EXISTS (SELECT FROM changed)`,
		int32(a.Queue), a.ID, string(old.state), old.history, t.finalMeta, t.reason, t.history, t.key)
	batch.Queue(`UPDATE sluice.message SET source_id = $3, meta = $4 WHERE queue_id = $1 AND id = $2`, int32(a.Queue), a.ID, t.sourceID, t.meta)
	if t.key != old.key || old.fields != "" {
		messages.AddRelabel(&batch, a.Queue, record.Ref{ID: a.ID, Key: t.key, OrderRule: old.rule}, nil)
	}
	return repository.TranslateError(r.tx.SendBatch(ctx, &batch).Close())
}
