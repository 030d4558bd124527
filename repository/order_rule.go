package repository

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// The rules that no settings give.
const (
	// FirstRule is stored for a message that is older than rules. [Control.FirstRule] says what it stands for.
	FirstRule OrderRule = 0
	// Unlabelled is for a message that is still to get its key and fields, since
	// it stopped ahead of its queue, or an expression failed on it.
	Unlabelled OrderRule = 1
	// ForeignRule is for a message whose key cannot be compared with those that the queue works out.
	ForeignRule OrderRule = 2
)

// RuleOf returns the rule of a queue. orderBy is its expression, and strict says that it runs all keys in one order.
func RuleOf(orderBy string, strict bool) OrderRule {
	digest := sha256.Sum256([]byte(strings.Join(strings.Fields(orderBy), " ")))
	// The highest bit is the sign, the next tells the rule from those above, and the lowest is strict.
	rule := OrderRule(binary.BigEndian.Uint32(digest[:])>>3<<1 | 1<<30)
	if strict {
		rule |= 1
	}
	return rule
}

// Strict reports whether the rule runs all keys in one order.
func (r OrderRule) Strict() bool { return r > ForeignRule && r&1 == 1 }

// Inherited returns what stands in place of r for a message that keeps the key which
// it had in an earlier queue. There it had the rule was, and that queue's rule is now another.
func (r OrderRule) Inherited(was, now OrderRule) OrderRule {
	if was>>1 != now>>1 {
		r = RuleOf(fmt.Sprint(r>>1, " after ", was>>1), r.Strict())
	}
	if was.Strict() {
		r |= 1
	}
	return r
}

// otherKeysSQL says that the row r of the queue q has a key from another order_by than the rule $3.
const otherKeysSQL = `r.order_rule <> 1 AND coalesce(nullif(r.order_rule, 0), q.first_order_rule) >> 1 <> $3::int >> 1`

// FirstWithOtherKeys returns the first message before an id that is queued, or
// holds its key, and whose key comes from another order_by than the rule's. It is 0 if there is none.
func (db *DB) FirstWithOtherKeys(ctx context.Context, queue QueueID, before int64, rule OrderRule) (id int64, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT coalesce(least(
			(SELECT id FROM sluice.pending r WHERE queue_id = $1 AND NOT delayed AND id < $2 AND `+otherKeysSQL+` ORDER BY id LIMIT 1),
			(SELECT min(o.id + 0) FROM sluice.outcome o, LATERAL (SELECT order_rule FROM sluice.message WHERE queue_id = $1 AND id = o.id OFFSET 0) r
			 WHERE o.queue_id = $1 AND o.held_key IS NOT NULL AND o.id + 0 < $2 AND `+otherKeysSQL+`)), 0)
		FROM sluice.queue q WHERE q.id = $1`, int32(queue), before, int32(rule),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.send(ctx, &batch)
	return id, err
}

// NoteFirstRule says what [FirstRule] stands for in a queue, unless that is known already.
func (db *DB) NoteFirstRule(ctx context.Context, queue QueueID, rule OrderRule) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET first_order_rule = $2 WHERE id = $1 AND first_order_rule = 0`, int32(queue), int32(rule))
	return db.send(ctx, &batch)
}
