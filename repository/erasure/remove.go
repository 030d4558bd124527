package erasure

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository/access"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A step removes up to stepRemovals messages, and takes no more once their bodies exceed stepBytes.
const (
	stepRemovals = 200
	stepBytes    = 32 << 20
)

// A target is a listed message that a step has locked.
type target struct {
	id    int64
	whole bool
	// state is empty if the message is gone.
	state record.State
}

// removeNext erases the next listed messages, which are all in one queue.
func (r *run) removeNext(ctx context.Context) error {
	// A message may have handed over since it was searched. Its successors are listed first, so that they cannot run on.
	more, err := r.addRelatives(ctx)
	if err != nil || more {
		return err
	}
	var queue record.QueueID
	err = r.tx.QueryRow(ctx, `
		SELECT coalesce((SELECT queue_id FROM sluice.erasure_item WHERE erasure_id = $1 AND NOT handled ORDER BY queue_id, message_id LIMIT 1), 0)`,
		r.id).Scan(&queue)
	if err != nil {
		return err
	}
	if queue == 0 {
		r.begin(awaitingAttempts)
		counted, err := r.count(ctx, false)
		r.result.Counts = counted.Counts
		return err
	}
	targets, err := r.lockTargets(ctx, queue)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		r.pause = waitPause
		return nil
	}
	return r.erase(ctx, queue, targets)
}

// unhandledSQL gives the next $3 messages of the queue $2 that the erasure $1 has to handle.
// The queue is compared as a range and not with =, so that only the index of unhandled messages can give the order.
const unhandledSQL = `(
	SELECT message_id, whole FROM sluice.erasure_item
	WHERE erasure_id = $1 AND queue_id BETWEEN $2 AND $2 AND NOT handled ORDER BY queue_id, message_id LIMIT $3)`

// lockTargets returns the next messages to handle in a queue. It locks the queue's row, so the owner can settle nothing
// before the commit. It leaves out the messages that others have locked, because those may be waiting for the queue's row.
func (r *run) lockTargets(ctx context.Context, queue record.QueueID) (targets []target, err error) {
	var ids []int64
	if err := r.tx.QueryRow(ctx, `SELECT ARRAY(SELECT message_id FROM `+unhandledSQL+` i)`, r.id, int32(queue), stepRemovals).Scan(&ids); err != nil {
		return nil, err
	}
	var batch pgx.Batch
	messages.AddUnpack(&batch, queue, ids)
	batch.Queue(`SELECT FROM sluice.queue WHERE id = $1 FOR UPDATE`, int32(queue))
	messages.AddPendingRows(&batch, queue, ids)
	if err := r.tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, err
	}
	rows, _ := r.tx.Query(ctx, `
		SELECT i.message_id, i.whole, m.size IS NULL, coalesce(m.size, 0), coalesce(
			(SELECT 'queued' FROM sluice.pending WHERE queue_id = $2 AND NOT delayed AND id = i.message_id FOR UPDATE SKIP LOCKED),
			(SELECT 'delayed' FROM sluice.pending WHERE queue_id = $2 AND delayed = (SELECT true) AND id = i.message_id
			 FOR UPDATE SKIP LOCKED),
			(SELECT state::text FROM sluice.outcome
			 WHERE state = ANY (`+fragment.SettledStatesSQL+`) AND queue_id = $2 AND id = i.message_id AND earlier = 0
			 FOR UPDATE SKIP LOCKED), '')
		FROM `+unhandledSQL+` i
		LEFT JOIN LATERAL (SELECT size FROM sluice.message WHERE queue_id = $2 AND id = i.message_id OFFSET 0) m ON true`,
		r.id, int32(queue), stepRemovals)
	var t target
	var gone bool
	var size, total int64
	_, err = pgx.ForEachRow(rows, []any{&t.id, &t.whole, &gone, &size, &t.state}, func() error {
		if total < stepBytes && (gone || t.state != "") {
			targets = append(targets, t)
			total += size
		}
		return nil
	})
	return targets, err
}

// erase removes or empties those of the targets that the request allows, and marks all of them as handled.
func (r *run) erase(ctx context.Context, queue record.QueueID, targets []target) error {
	var taken, waiting []target
	var removed []int64
	for i, t := range targets {
		if t.state == "" || (t.state.Waits() && !r.Waiting) {
			targets[i].state = ""
			continue
		}
		taken = append(taken, t)
		if t.state.Waits() {
			waiting = append(waiting, t)
		}
		if t.whole {
			removed = append(removed, t.id)
		}
	}
	if err := r.settleWaiting(ctx, queue, waiting); err != nil {
		return err
	}
	// The rows are locked, so the purge needs no cutoff.
	purge := record.Job{QueueID: queue, CreatedAt: time.Now().AddDate(1, 0, 0), JobRequest: record.JobRequest{Action: record.Purge}}
	if _, _, err := messages.ApplyAction(ctx, r.tx, purge, removed); err != nil {
		return err
	}
	// The rule for source ids decides whether those of the remaining messages are still remembered.
	if _, err := r.tx.Exec(ctx, messages.DetachSourceIDsSQL, int32(queue), idsOf(targets)); err != nil {
		return err
	}
	for _, t := range taken {
		if t.whole {
			continue
		}
		if err := r.empty(ctx, queue, t); err != nil {
			return err
		}
	}

	var batch pgx.Batch
	if taken != nil {
		batch.Queue(rereadAllSQL, int32(queue))
		access.AddAuditMessages(&batch, r.AuditEntry, account.Changed, idsOf(taken))
	}
	batch.Queue(`
		UPDATE sluice.erasure_item i SET handled = true, erased_as = nullif(u.state, ''), searched = false, searched_until = '-infinity'
		FROM unnest($2::bigint[], $3::text[]) AS u (id, state),
		LATERAL (SELECT ctid FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = u.id OFFSET 0) found
		WHERE i.ctid = found.ctid`, r.id, idsOf(targets), pg.Column(targets, func(t target) string { return string(t.state) }))
	return r.tx.SendBatch(ctx, &batch).Close()
}

func idsOf(targets []target) []int64 { return pg.Column(targets, func(t target) int64 { return t.id }) }

// rereadAllSQL makes the owner of the queue $1 drop the messages in its memory, and read all keys again. It also
// clears the list of single keys to read again.
const rereadAllSQL = `UPDATE sluice.queue SET reread = '{""}',` + fragment.NewRevisionSQL

// settleWaiting ends the wait of messages. One that is to be removed becomes filtered, which is how its split counts it from then on.
// One that only loses its content becomes errored, because it may also have been for other people.
func (r *run) settleWaiting(ctx context.Context, queue record.QueueID, waiting []target) error {
	if waiting == nil {
		return nil
	}
	states := pg.Column(waiting, func(t target) string {
		if t.whole {
			return string(record.Filtered)
		}
		return string(record.Errored)
	})
	var batch pgx.Batch
	batch.Queue(`
		WITH taken AS (
			DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
				SELECT `+fragment.PendingPlaceSQL(`id = u.id`)+`
				FROM unnest($2::bigint[]) AS u (id)))
			RETURNING id, turn, attempts, resends, device, history, size, delayed, ($3::text[]::sluice.state[])[array_position($2, id)] AS state),
		outcome AS (
			INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
			SELECT id, $1, state, turn + 1, attempts, resends, 0, device, '', history
			FROM taken)
		`+fragment.TallyEachSQL(`SELECT `+fragment.WaitingStateSQL+`, state, size FROM taken`, fragment.ByOperator),
		int32(queue), idsOf(waiting), states)
	addAttemptMarkers(&batch, queue, idsOf(waiting))
	return r.tx.SendBatch(ctx, &batch).Close()
}

// empty erases the content of a settled message, its key and fields, and the value in what is left of it. Its history says so.
func (r *run) empty(ctx context.Context, queue record.QueueID, t target) error {
	state := t.state
	reason := ""
	if state.Waits() {
		state = record.Errored
		reason = fmt.Sprintf("its body was erased by erasure %d before it was processed", r.id)
	}
	if err := messages.EraseSettled(ctx, r.tx, queue, state, []int64{t.id}); err != nil {
		return err
	}
	a := address{Queue: queue, ID: t.id}
	stored, err := r.readTexts(ctx, a)
	if err != nil {
		return err
	}
	scrubbed := stored
	scrubbed.meta = "{}"
	// The rule for source ids deletes the row in arrival under the same condition.
	if !r.isAmbiguousKey() {
		scrubbed.sourceID = record.IndexText(r.matcher.Anywhere().Replace("", stored.sourceID))
	}
	scrubbed.reason = r.matcher.Replace("", stored.reason)
	scrubbed.history = r.matcher.ReplaceInJSON(historyLayout, stored.history)
	scrubbed.history = record.Append(scrubbed.history, record.OperatorStep(record.ContentErased, r.By, fmt.Sprintf("erasure %d", r.id)))
	if reason != "" {
		scrubbed.reason = reason
	}
	// A key that the message holds may be other people's too.
	switch {
	case !stored.holds:
		scrubbed.key = ""
	case !stored.blocksOthers:
		scrubbed.key = record.IndexText(r.matcher.Replace("key", stored.key))
	}
	return r.writeTexts(ctx, a, stored, scrubbed)
}
