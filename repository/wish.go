package repository

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Wish is an operator's request about one message that may be in a lane.
// Only the queue's owner knows whether it is, so the owner grants it, between two tries.
type Wish struct {
	Message int64
	// Skip asks that the message be shelved. Otherwise its wait is to end.
	Skip bool
	// Attempts is the number of tries after which the wait to be ended began.
	Attempts int32
	// Entry is added to the message's history.
	Entry string
	// Erases says that the queue keeps no body of a shelved message.
	Erases bool
}

// AddWish stores a wish, and returns the queue's new revision. A message has
// one wish at most, and only a skip replaces a retry.
func (db *DB) AddWish(ctx context.Context, queue QueueID, w Wish) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `
		WITH added AS (
			INSERT INTO sluice.wish AS w (queue_id, message_id, skip, attempts, entry, erases) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (queue_id, message_id) DO UPDATE SET skip = true, entry = excluded.entry, erases = excluded.erases
			WHERE excluded.skip AND NOT w.skip)
		UPDATE sluice.queue SET`+announceSQL, int32(queue), w.Message, w.Skip, w.Attempts, w.Entry, w.Erases).Scan(&revision, nil)
	return revision, err
}

// Wished reports whether a message has a wish that is still to be granted, and whether that is a skip.
func (db *DB) Wished(ctx context.Context, queue QueueID, id int64) (wished, skip bool, err error) {
	err = db.desk.QueryRow(ctx, `SELECT skip FROM sluice.wish WHERE queue_id = $1 AND message_id = $2`, int32(queue), id).Scan(&skip)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, false, nil
	}
	return err == nil, skip, err
}

const (
	// hastenSQL ends the wait of the message $2 at $3, if it has been tried $4 times.
	hastenSQL = `
		WITH hastened AS (
			UPDATE sluice.pending SET due_at = $3, history = history || $5
			WHERE queue_id = $1 AND ` + delayedOrNot + ` AND id = $2 AND due_at > $3 AND attempts = $4 RETURNING key)
		SELECT ARRAY(SELECT key FROM hastened)`

	// giveUpSQL makes an error of the message $2, if it is retrying. Without
	// its steps nothing tells whether the reason quotes the body, so erasing, $3, takes it.
	giveUpSQL = `
		WITH taken AS (
			DELETE FROM sluice.pending WHERE queue_id = $1 AND id = $2 AND NOT delayed AND due_at IS NOT NULL RETURNING *),
		outcome AS (
			INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body)
			SELECT id, $1, 'errored', turn + 1, attempts, resends, 0, device,
			       CASE WHEN $3 AND history = '' THEN '' ELSE reason END, history, meta, body FROM taken),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, errored, bytes) SELECT $1, -1, 1, -size FROM taken)
		SELECT ARRAY(SELECT key FROM taken)`
)

// Grant carries out the wish about a message that is in no lane, and returns
// the queue's new revision. A wish that the message has outlived is dropped.
func (db *DB) Grant(ctx context.Context, lease Lease, id int64, scrub Scrub) (revision int64, err error) {
	err = pgx.BeginFunc(ctx, db.work, func(tx pgx.Tx) error {
		keys, err := grant(ctx, tx, lease.Queue, id, scrub)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, rereadSQL, int32(lease.Queue), append([]string{}, keys...)); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch).Scan(&revision)
	})
	return revision, refusal(err)
}

// grant returns the keys that the owner has to read again.
func grant(ctx context.Context, tx pgx.Tx, queue QueueID, id int64, scrub Scrub) (keys []string, err error) {
	var w Wish
	var now time.Time
	err = tx.QueryRow(ctx, `DELETE FROM sluice.wish WHERE queue_id = $1 AND message_id = $2 RETURNING skip, attempts, entry, erases, now()`,
		int32(queue), id).Scan(&w.Skip, &w.Attempts, &w.Entry, &w.Erases, &now)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	case !w.Skip:
		err = tx.QueryRow(ctx, hastenSQL, int32(queue), id, time.Now(), w.Attempts, w.Entry).Scan(&keys)
		return keys, err
	}
	if err := tx.QueryRow(ctx, giveUpSQL, int32(queue), id, w.Erases).Scan(&keys); err != nil {
		return nil, err
	}
	_, _, err = act(ctx, tx, Job{QueueID: queue, CreatedAt: now, Request: Request{Action: Shelve, Entry: w.Entry}}, []int64{id})
	if err == nil && w.Erases {
		err = eraseShelved(ctx, tx, queue, []int64{id}, scrub)
	}
	return keys, err
}
