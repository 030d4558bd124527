package messages

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository/access"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// takeOutcomesSQL begins the statement of each action. It deletes the outcomes of the messages $2 of the queue $1 that
// are in one of the states $3, and were settled at $4 or before. The %s is a further condition on the outcome o.
const takeOutcomesSQL = `
	WITH taken AS (
		DELETE FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.outcome o
			        WHERE state = ANY ($3::text[]::sluice.state[]) AND queue_id = $1 AND id = u.id AND settled_at <= $4 AND %s)
			FROM unnest($2::bigint[]) AS u (id)))
		RETURNING *),`

// settledDecrementsSQL gives the changes to the counts of processed, filtered, errored and shelved messages that come
// from deleting the outcomes in taken.
const settledDecrementsSQL = `-count(*) FILTER (WHERE state = 'processed'), -count(*) FILTER (WHERE state = 'filtered'),
	-count(*) FILTER (WHERE state = 'errored'), -count(*) FILTER (WHERE state = 'shelved')`

// These complete [takeOutcomesSQL]. Each statement returns the ids of the messages that it changed, and the keys that
// the owner must read again.
const (
	releasedKeysSQL = ` SELECT array_agg(id), coalesce(array_agg(held_key) FILTER (WHERE held_key IS NOT NULL), '{}') FROM taken`

	// hasBodySQL is true unless the message's body was erased.
	hasBodySQL = `(SELECT body IS NOT NULL FROM sluice.message WHERE queue_id = $1 AND id = o.id)`
	// continuesSQL is always true if $7 is null. Otherwise $7 is a JSON object that maps resume points to the next
	// ones, and the message must be errored or shelved at one of its keys.
	continuesSQL = ` AND ($7::jsonb IS NULL OR $7 ? o.device AND o.state::text IN ('errored', 'shelved'))`
	// requeueSQL makes the messages queued again, and adds the entry $5 to their histories.
	// An errored or shelved message keeps its resume point, unless $6 says to start from the top.
	requeueSQL = `
		moved AS MATERIALIZED (
			SELECT t.*, m.*, NOT $6 AND t.state IN ('errored', 'shelved') AS resumes
			FROM taken t, LATERAL (
				SELECT key, size, octet_length(meta) AS meta_size, ahead, order_rule, fix_position FROM sluice.message
				WHERE queue_id = $1 AND id = t.id OFFSET 0) m),
		pending AS (
			INSERT INTO sluice.pending (id, queue_id, since, turn, size, meta_size, key, order_rule, attempts, resends, tried_at, history,
			  device, meta, body, fix_position)
			SELECT id, $1, now(), turn + 1, size, meta_size, key, order_rule, attempts, resends + 1, settled_at, ` + requeueHistorySQL + `,
			       CASE WHEN resumes THEN coalesce($7 ->> device, device) WHEN ahead THEN '` + record.FromFirstDevice + `' ELSE '' END,
			       CASE WHEN resumes THEN meta END, CASE WHEN resumes THEN body END, fix_position FROM moved),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, bytes, processed, filtered, errored, shelved)
			SELECT $1, count(*), sum(size), ` + settledDecrementsSQL + ` FROM moved HAVING count(*) > 0)
		SELECT array_agg(id), coalesce(array_agg(DISTINCT key), '{}') FROM moved`

	// shelveSQL makes the messages shelved, which releases their keys, and adds the entry $5 to their histories.
	shelveSQL = `
		shelved AS (
			INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body)
			SELECT id, $1, 'shelved', turn, attempts, resends, full_size, device, reason, history || $5, meta, body FROM taken),
		tally AS (
			INSERT INTO sluice.tally (queue_id, errored, shelved) SELECT $1, -count(*), count(*) FROM taken
			HAVING count(*) > 0)` + releasedKeysSQL

	// purgeSQL deletes the messages with their pieces and fields. A source id that has not expired stays in the table
	// arrival, marked as an orphan. A split keeps counting its purged parts.
	purgeSQL = `
		message AS (
			DELETE FROM sluice.message WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = t.id) FROM taken t))
			RETURNING id, source_id, fields),
		piece AS (` + dropPiecesSQL + `),
		field AS (
			DELETE FROM sluice.field WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.field WHERE sluice.fold(value) = sluice.fold(f.value) AND queue_id = $1 AND name = f.key AND message_id = m.id)
				FROM message m, json_each_text(nullif(m.fields, '')::json) f))),
		arrival AS MATERIALIZED (
			SELECT a.* FROM message m, LATERAL (
				SELECT ctid AS place, expires_at > now() AS remembered FROM sluice.arrival
				WHERE sluice.source_hash(source_id) = sluice.source_hash(m.source_id) AND message_id = m.id OFFSET 0) a
			WHERE m.source_id <> ''),
		forgotten AS (
			DELETE FROM sluice.arrival WHERE ctid = ANY (ARRAY(SELECT place FROM arrival WHERE NOT remembered))),
		orphaned AS (
			UPDATE sluice.arrival SET orphan = true WHERE ctid = ANY (ARRAY(SELECT place FROM arrival WHERE remembered))),
		split AS (
			UPDATE sluice.split s SET purged = purged + p.total,
				purged_filtered = purged_filtered + p.filtered, purged_errored = purged_errored + p.errored
			FROM (
				SELECT r.split_id, count(*) AS total, count(*) FILTER (WHERE state = 'filtered') AS filtered,
				       count(*) FILTER (WHERE state IN ('errored', 'shelved')) AS errored
				FROM taken m, LATERAL ` + fragment.PartRangeSQL + ` r
				WHERE EXISTS (SELECT FROM sluice.part_range WHERE queue_id = $1) GROUP BY 1) p
			WHERE s.id = p.split_id),
		tally AS (
			INSERT INTO sluice.tally (queue_id, processed, filtered, errored, shelved)
			SELECT $1, ` + settledDecrementsSQL + ` FROM taken HAVING count(*) > 0)` + releasedKeysSQL
)

// ApplyAction requeues, shelves or purges those of the messages that the job applies to, and returns how many they
// were. revision is the queue's new revision, or 0 if the owner need not read any key again.
func ApplyAction(ctx context.Context, tx pgx.Tx, job record.Job, ids []int64) (done int, revision int64, err error) {
	var sql string
	var more []any
	switch job.Action {
	case record.Requeue:
		var continuations any
		if job.Next {
			continuations = job.Continuations
		}
		sql = fmt.Sprintf(takeOutcomesSQL, `replaced_by IS NULL AND `+hasBodySQL+continuesSQL) + requeueSQL
		more = []any{job.Entry, job.FromTop, continuations}
	case record.Shelve:
		sql = fmt.Sprintf(takeOutcomesSQL, `state::text = 'errored'`) + shelveSQL
		more = []any{job.Entry}
	case record.Purge:
		sql = fmt.Sprintf(takeOutcomesSQL, `true`) + purgeSQL
	default:
		return 0, 0, nil
	}
	var changed []int64
	var keys []string
	args := append([]any{int32(job.QueueID), ids, job.States(), job.Cutoff()}, more...)
	err = tx.QueryRow(ctx, sql, args...).Scan(&changed, &keys)
	done = len(changed)
	if err == nil && job.AuditEntry.ID != 0 {
		var batch pgx.Batch
		access.AddAuditMessages(&batch, job.AuditEntry, account.Changed, changed)
		err = tx.SendBatch(ctx, &batch).Close()
	}
	if err != nil || len(keys) == 0 {
		return done, 0, err
	}
	err = tx.QueryRow(ctx, fragment.RereadSQL, int32(job.QueueID), keys).Scan(&revision, nil)
	return done, revision, err
}
