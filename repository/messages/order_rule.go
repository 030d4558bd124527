package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// otherKeysSQL is true if the key of the row w, in the queue q, comes from a different order_by than that of the rule
// $3. The rule 1 is [record.Unlabelled], 0 is [record.FirstRule], and the lowest bit of a rule is not part of its
// order_by.
const otherKeysSQL = `w.order_rule <> 1 AND coalesce(nullif(w.order_rule, 0), q.first_order_rule) >> 1 <> $3::int >> 1`

// FirstWithOtherKeys returns the id of a message, before the given position, whose key comes from a different
// order_by than that of the rule. It considers queued messages and errors that hold their keys. It returns 0 if there
// is none.
func FirstWithOtherKeys(
	ctx context.Context, db *repository.DB, queue record.QueueID, before int64, rule record.OrderRule,
) (id int64, err error) {
	var batch pgx.Batch
	queued := fragment.Waiting{Queue: `$1`, Columns: `id`, Below: `$2`, Where: `NOT delayed AND ` + otherKeysSQL, Limit: `1`}
	batch.Queue(`
		SELECT coalesce(least(
			`+queued.SQL()+`,
			(SELECT id FROM sluice.pending w WHERE queue_id = $1 AND NOT delayed AND fix_position < $2 AND `+otherKeysSQL+`
			 ORDER BY fix_position LIMIT 1),
			(SELECT min(o.id + 0) FROM sluice.outcome o,
			LATERAL (SELECT order_rule, fix_position FROM sluice.message WHERE queue_id = $1 AND id = o.id OFFSET 0) w
			 WHERE o.queue_id = $1 AND o.held_key IS NOT NULL AND coalesce(w.fix_position, o.id) < $2 AND `+otherKeysSQL+`)), 0)
		FROM sluice.queue q WHERE q.id = $1`, int32(queue), before, int32(rule),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.Send(ctx, &batch)
	return id, err
}

// SetFirstRule stores the rule that [record.FirstRule] means in a queue, unless one is already stored.
func SetFirstRule(ctx context.Context, db *repository.DB, queue record.QueueID, rule record.OrderRule) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET first_order_rule = $2 WHERE id = $1 AND first_order_rule = 0`, int32(queue), int32(rule))
	return db.Send(ctx, &batch)
}
