package repository

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// An Action is something that an operator does to stored messages.
type Action string

// The actions.
const (
	// Requeue puts a message back in its place by arrival. An error resumes
	// at the device that failed, and any other message starts from the top.
	Requeue Action = "requeue"
	// Shelve marks an error as seen, and not to be sent again.
	Shelve Action = "shelve"
	// Purge deletes a message with its history.
	Purge Action = "purge"
	// Copy stores a message, as it was received, in another queue too.
	Copy Action = "copy"
	// Move hands a waiting or errored message over to another queue.
	Move Action = "move"
)

// HasTarget reports whether the action stores messages in another queue.
func (a Action) HasTarget() bool { return a == Copy || a == Move }

// Skips reports whether a message, as it stands, is unfit for the request.
func (r Request) Skips(m Summary) bool {
	if m.State.Waits() {
		return !r.Waiting
	}
	if _, continues := r.Continuations[m.ResumePoint]; r.Next && (!continues || m.State != Errored && m.State != Shelved) {
		return true
	}
	a := r.Action
	return (a == Shelve || a == Move) && m.State != Errored || m.Erased && (a == Requeue || a == Copy || a == Move)
}

// takeSQL begins a statement that removes the outcomes of the messages $2 of
// the queue $1, where they are in one of the states $3 since $4 or before.
// It leaves open a condition on the outcome o.
const takeSQL = `
	WITH taken AS (
		DELETE FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.outcome o
			        WHERE state = ANY ($3::text[]::sluice.state[]) AND queue_id = $1 AND id = u.id AND settled_at <= $4 AND %s)
			FROM unnest($2::bigint[]) AS u (id)))
		RETURNING *),`

// lostStates are the changes to the four settled counts that removing taken makes.
const lostStates = `-count(*) FILTER (WHERE state = 'processed'), -count(*) FILTER (WHERE state = 'filtered'),
	-count(*) FILTER (WHERE state = 'errored'), -count(*) FILTER (WHERE state = 'shelved')`

// Each action's statement gives its count and the keys for the owner to read again.
const (
	releasedKeys = ` SELECT count(*), coalesce(array_agg(held_key) FILTER (WHERE held_key IS NOT NULL), '{}') FROM taken`

	hasBody = `(SELECT body IS NOT NULL FROM sluice.message WHERE queue_id = $1 AND id = o.id)`
	// continuesSQL keeps to the resume points that are keys of $7, unless that is null.
	continuesSQL = ` AND ($7::jsonb IS NULL OR $7 ? o.device AND o.state::text IN ('errored', 'shelved'))`
	requeueSQL   = `
		moved AS MATERIALIZED (
			SELECT t.*, m.*, NOT $6 AND t.state IN ('errored', 'shelved') AS resumes
			FROM taken t, LATERAL (SELECT key, size, octet_length(meta) AS meta_size, ahead, order_rule FROM sluice.message WHERE queue_id = $1 AND id = t.id OFFSET 0) m),
		pending AS (
			INSERT INTO sluice.pending (id, queue_id, since, turn, size, meta_size, key, order_rule, attempts, resends, tried_at, history, device, meta, body)
			SELECT id, $1, now(), turn + 1, size, meta_size, key, order_rule, attempts, resends + 1, settled_at, history || $5,
			       CASE WHEN resumes THEN coalesce($7 ->> device, device) WHEN ahead THEN '` + FromTop + `' ELSE '' END,
			       CASE WHEN resumes THEN meta END, CASE WHEN resumes THEN body END FROM moved),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, bytes, processed, filtered, errored, shelved)
			SELECT $1, count(*), sum(size), ` + lostStates + ` FROM moved HAVING count(*) > 0)
		SELECT count(*), coalesce(array_agg(DISTINCT key), '{}') FROM moved`

	shelveSQL = `
		shelved AS (
			INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body)
			SELECT id, $1, 'shelved', turn, attempts, resends, full_size, device, reason, history || $5, meta, body FROM taken),
		tally AS (
			INSERT INTO sluice.tally (queue_id, errored, shelved) SELECT $1, -count(*), count(*) FROM taken HAVING count(*) > 0)` + releasedKeys

	// A source id that is still remembered outlasts its message.
	purgeSQL = `
		message AS (
			DELETE FROM sluice.message WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = t.id) FROM taken t))
			RETURNING id, source_id, fields),
		piece AS (` + dropPiecesSQL + `),
		field AS (
			DELETE FROM sluice.field WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.field WHERE value = f.value AND queue_id = $1 AND name = f.key AND message_id = m.id)
				FROM message m, json_each_text(nullif(m.fields, '')::json) f))),
		arrival AS MATERIALIZED (
			SELECT a.* FROM message m, LATERAL (
				SELECT ctid AS place, expires_at > now() AS remembered FROM sluice.arrival
				WHERE hashtextextended(source_id, 0) = hashtextextended(m.source_id, 0) AND message_id = m.id OFFSET 0) a
			WHERE m.source_id <> ''),
		forgotten AS (
			DELETE FROM sluice.arrival WHERE ctid = ANY (ARRAY(SELECT place FROM arrival WHERE NOT remembered))),
		orphaned AS (
			UPDATE sluice.arrival SET orphan = true WHERE ctid = ANY (ARRAY(SELECT place FROM arrival WHERE remembered))),
		tally AS (
			INSERT INTO sluice.tally (queue_id, processed, filtered, errored, shelved)
			SELECT $1, ` + lostStates + ` FROM taken HAVING count(*) > 0)` + releasedKeys
)

// states are those in which a message may be acted on.
func (r Request) states() []State {
	if r.Filter.State.Waits() {
		return []State{Errored} // as giveUpWaiting leaves them
	}
	if r.Filter.State != "" {
		return []State{r.Filter.State}
	}
	return []State{Processed, Filtered, Errored, Shelved}
}

// act does a job's action to those of the messages that are fit for it.
func act(ctx context.Context, tx pgx.Tx, job Job, ids []int64) (done int, revision int64, err error) {
	var sql string
	var more []any
	switch job.Action {
	case Requeue:
		var continuations any
		if job.Next {
			continuations = job.Continuations
		}
		sql, more = fmt.Sprintf(takeSQL, hasBody+continuesSQL)+requeueSQL, []any{job.Entry, job.FromTop, continuations}
	case Shelve:
		sql, more = fmt.Sprintf(takeSQL, `state::text = 'errored'`)+shelveSQL, []any{job.Entry}
	case Purge:
		sql = fmt.Sprintf(takeSQL, `true`) + purgeSQL
	default:
		return 0, 0, nil
	}
	var keys []string
	args := append([]any{int32(job.QueueID), ids, job.states(), job.cutoff()}, more...)
	if err := tx.QueryRow(ctx, sql, args...).Scan(&done, &keys); err != nil || len(keys) == 0 {
		return done, 0, err
	}
	err = tx.QueryRow(ctx, rereadSQL, int32(job.QueueID), keys).Scan(&revision, nil)
	return done, revision, err
}

// eraseSettled erases every copy of the body of those messages that are in a state.
func eraseSettled(ctx context.Context, tx pgx.Tx, queue QueueID, state State, ids []int64, scrub Scrub) error {
	rows, _ := tx.Query(ctx, `
		SELECT u.id, o.history, o.reason FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.outcome WHERE state = $3 AND queue_id = $1 AND id = u.id OFFSET 0) o`, int32(queue), ids, string(state))
	var batch pgx.Batch
	var erased []int64
	var id int64
	var history, reason string
	if _, err := pgx.ForEachRow(rows, []any{&id, &history, &reason}, func() error {
		history, reason := scrub(history, reason)
		erased = append(erased, id)
		batch.Queue(`UPDATE sluice.outcome SET body = NULL, meta = NULL, history = $3, reason = $4 WHERE state = $5 AND queue_id = $1 AND id = $2`,
			int32(queue), id, history, text(reason), string(state))
		return nil
	}); err != nil {
		return err
	}
	batch.Queue(eraseSQL, int32(queue), erased)
	return tx.SendBatch(ctx, &batch).Close()
}
