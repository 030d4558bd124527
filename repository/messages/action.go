package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository/access"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// takeOutcomesSQL returns the start of each action's statement. It deletes the outcomes of the messages $2 of the queue
// $1 that are in one of the states $3, were settled at $4 or before, and meet a condition on their row o.
func takeOutcomesSQL(condition string) string {
	return `
	WITH taken AS (
		DELETE FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.outcome o
			        WHERE state = ANY ($3::text[]::sluice.state[]) AND queue_id = $1 AND id = u.id AND settled_at <= $4 AND ` + condition + `)
			FROM unnest($2::bigint[]) AS u (id)))
		RETURNING *),`
}

// Each action's statement returns the ids of the messages that it changed, and the keys that the owner must read again.
const releasedKeysSQL = ` SELECT array_agg(id), coalesce(array_agg(held_key) FILTER (WHERE held_key IS NOT NULL), '{}') FROM `

// mayRequeueSQL is true if the message has a row of its own, has not been replaced, and still has its body.
//
// Unless $7 is null, it is a JSON object that maps resume points to the next ones. The message must then be errored or
// shelved at one of its keys.
const mayRequeueSQL = `earlier = 0 AND replaced_by IS NULL
	AND (SELECT body IS NOT NULL FROM sluice.message WHERE queue_id = $1 AND id = o.id)
	AND ($7::jsonb IS NULL OR $7 ? o.device AND o.state::text IN ('errored', 'shelved'))`

// requeueSQL makes the messages queued again, and adds the entry $5 to their histories.
// An errored or shelved message keeps its resume point, unless $6 says to start from the top.
var requeueSQL = takeOutcomesSQL(mayRequeueSQL) + `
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
	tally AS (` + fragment.TallyEachSQL(`SELECT state, 'queued', size FROM moved`, fragment.ByOperator) + `)
	SELECT array_agg(id), coalesce(array_agg(DISTINCT key), '{}') FROM moved`

// shelveSQL makes the messages shelved, which releases their keys, and adds the entry $5 to their histories.
var shelveSQL = takeOutcomesSQL(`state::text = 'errored'`) + `
	shelved AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body)
		SELECT id, $1, 'shelved', turn, attempts, resends, full_size, device, reason, history || $5, meta, body FROM taken),
	tally AS (` + fragment.TallyEachSQL(`SELECT state, 'shelved', 0 FROM taken`, fragment.ByOperator) + `)` + releasedKeysSQL + `taken`

// purgeSQL deletes the messages with their pieces and fields. It takes a run only if $5, the set of the ids, has all of it.
// A source id that has not expired moves to the table arrival. A split keeps counting its purged parts.
var purgeSQL = takeOutcomesSQL(`int8range(o.id - earlier, o.id + 1) <@ $5::int8multirange`) + `
	purged AS MATERIALIZED (SELECT generate_series(id - earlier, id) AS id, queue_id, state, held_key FROM taken),
	message AS (
		DELETE FROM sluice.message WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = p.id) FROM purged p))
		RETURNING id, source, origin, source_id, remember_until, fields, trace_id, in_trace_range),
	piece AS (` + dropPiecesSQL + `),
	trace_range AS (` + dropTraceRangesSQL + `),
	field AS (
		DELETE FROM sluice.field WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.field WHERE sluice.fold(value) = sluice.fold(f.value) AND queue_id = $1 AND name = f.key AND message_id = m.id)
			FROM message m, json_each_text(nullif(m.fields, '')::json) f))),
	arrival AS (` + rememberSQL + ` FROM message WHERE source_id <> '' AND remember_until > now()),
	split AS (
		UPDATE sluice.split s SET purged = purged + p.total,
			purged_filtered = purged_filtered + p.filtered, purged_errored = purged_errored + p.errored
		FROM (
			SELECT r.split_id, count(*) AS total, count(*) FILTER (WHERE state = 'filtered') AS filtered,
			       count(*) FILTER (WHERE state IN ('errored', 'shelved')) AS errored
			FROM purged m, LATERAL ` + fragment.PartRangeSQL + ` r
			WHERE EXISTS (SELECT FROM sluice.part_range WHERE queue_id = $1) GROUP BY 1) p
		WHERE s.id = p.split_id),
	tally AS (` + fragment.TallyEachSQL(`SELECT state, '', 0 FROM purged`, fragment.ByOperator) + `)` + releasedKeysSQL + `purged`

// ApplyAction requeues, shelves or purges those of the messages that the job applies to, and returns how many they
// were. revision is the queue's new revision, or 0 if the owner need not read any key again.
func ApplyAction(ctx context.Context, tx pgx.Tx, job record.Job, ids []int64) (done int, revision int64, err error) {
	var batch pgx.Batch
	var sql string
	args := []any{int32(job.QueueID), ids, job.States(), job.Cutoff()}
	switch job.Action {
	case record.Requeue:
		var continuations any
		if job.Next {
			continuations = job.Continuations
		}
		AddUnpack(&batch, job.QueueID, ids)
		sql = requeueSQL
		args = append(args, job.Entry, job.FromTop, continuations)
	case record.Shelve:
		sql = shelveSQL
		args = append(args, job.Entry)
	case record.Purge:
		set := setOf(ids)
		batch.Queue(unpackSQL, int32(job.QueueID), ids, set)
		sql = purgeSQL
		args = append(args, set)
	default:
		return 0, 0, nil
	}
	var changed []int64
	var keys []string
	batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&changed, &keys) })
	err = tx.SendBatch(ctx, &batch).Close()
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
