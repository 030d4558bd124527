package repository

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// A WishKind is what a [Wish] asks for. A higher one replaces a lower.
type WishKind int

// The kinds of wish.
const (
	NoWish WishKind = iota
	// WishRetry ends the message's wait.
	WishRetry
	// WishError makes an error of it.
	WishError
	// WishSkip shelves it.
	WishSkip
)

const wishKindSQL = `CASE WHEN skip THEN 3 WHEN fail THEN 2 ELSE 1 END`

// A Wish is an operator's request about one message that may be in a lane.
// Only the queue's owner knows whether it is, so the owner grants it, between two tries.
type Wish struct {
	Message int64
	Kind    WishKind
	// Attempts is the number of tries after which the wait to be ended began.
	Attempts int32
	// By is the operator, and Entry is added to the message's history.
	By, Entry string
	// Erases says that the queue keeps no body of a message in the state that is asked for.
	Erases bool
}

// AddWish stores a wish, and returns the queue's new revision. A message has one wish at most.
func (db *DB) AddWish(ctx context.Context, queue QueueID, w Wish) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `
		WITH added AS (
			INSERT INTO sluice.wish AS w (queue_id, message_id, skip, fail, attempts, asked_by, entry, erases) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (queue_id, message_id) DO UPDATE SET skip = $3, fail = $4, asked_by = $6, entry = $7, erases = $8
			WHERE (excluded.skip, excluded.fail) > (w.skip, w.fail))
		UPDATE sluice.queue SET`+announceSQL,
		int32(queue), w.Message, w.Kind == WishSkip, w.Kind == WishError, w.Attempts, text(w.By), w.Entry, w.Erases).Scan(&revision, nil)
	return revision, err
}

// Wished returns the kind of a message's wish that is still to be granted, or [NoWish].
func (db *DB) Wished(ctx context.Context, queue QueueID, id int64) (kind WishKind, err error) {
	err = db.desk.QueryRow(ctx, `SELECT `+wishKindSQL+` FROM sluice.wish WHERE queue_id = $1 AND message_id = $2`, int32(queue), id).Scan(&kind)
	if errors.Is(err, pgx.ErrNoRows) {
		return NoWish, nil
	}
	return kind, err
}

// GrantTerms are what the owner knows, and a wish depends on.
type GrantTerms struct {
	// RetryAt is the time that a retry gets in order to be due at once.
	RetryAt time.Time
	// Holds says that an error holds its key, and Strict that one without a key holds the queue too.
	Holds, Strict bool
	Scrub         Scrub
}

// Granted is what a wish has done.
type Granted struct {
	Revision int64
	// Kind is [NoWish] if no waiting message has changed.
	Kind WishKind
	// Key, Device and Since are the message's, as in [Ref] and [Progress].
	Key, Device string
	Since       time.Time
}

const (
	// hastenSQL ends the wait of the message $2 at $3, if it has been tried $4 times.
	hastenSQL = `
		UPDATE sluice.pending SET due_at = least(due_at, $3), history = history || $5
		WHERE queue_id = $1 AND ` + delayedOrNot + ` AND id = $2 AND due_at IS NOT NULL AND attempts = $4 RETURNING key, device, since`

	// giveUpSQL makes an error of the message $2, if it is retrying or, with $4, queued at all. Without its steps
	// nothing tells whether the reason quotes the body, so erasing, $3, takes it. $5 and $6 are Holds and Strict.
	giveUpSQL = `
		WITH taken AS (
			DELETE FROM sluice.pending WHERE queue_id = $1 AND id = $2 AND NOT delayed AND ($4 OR due_at IS NOT NULL) RETURNING *),
		outcome AS (
			INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body, held_key)
			SELECT id, $1, 'errored', turn + 1, attempts, resends, 0, device, CASE WHEN $3 AND history = '' THEN '' ELSE reason END,
			       history, meta, body, CASE WHEN $5 AND (key <> '' OR $6) THEN key END FROM taken),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, errored, bytes) SELECT $1, -1, 1, -size FROM taken)
		SELECT key, device, since FROM taken`

	// signErrorSQL adds the entry $3 to the history of the error $2, and puts $4 before its reason.
	signErrorSQL = `
		UPDATE sluice.outcome SET history = history || $3, reason = $4 || CASE WHEN reason = '' THEN '' ELSE ' after: ' || reason END
		WHERE state = 'errored' AND queue_id = $1 AND id = $2`
)

// Grant carries out the wish about a message that is in no lane. A wish that the message has outlived is dropped.
func (db *DB) Grant(ctx context.Context, lease Lease, id int64, terms GrantTerms) (g Granted, err error) {
	err = pgx.BeginFunc(ctx, db.work, func(tx pgx.Tx) (err error) {
		g, err = grant(ctx, tx, lease.Queue, id, terms)
		if err != nil {
			return err
		}
		reread := []string{}
		if g.Kind != NoWish {
			reread = append(reread, g.Key)
		}
		if _, err := tx.Exec(ctx, rereadSQL, int32(lease.Queue), reread); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch).Scan(&g.Revision)
	})
	return g, refusal(err)
}

func grant(ctx context.Context, tx pgx.Tx, queue QueueID, id int64, terms GrantTerms) (g Granted, err error) {
	w := Wish{Message: id}
	var now time.Time
	err = tx.QueryRow(ctx, `
		DELETE FROM sluice.wish WHERE queue_id = $1 AND message_id = $2 RETURNING `+wishKindSQL+`, attempts, asked_by, entry, erases, now()`,
		int32(queue), id).Scan(&w.Kind, &w.Attempts, &w.By, &w.Entry, &w.Erases, &now)
	if errors.Is(err, pgx.ErrNoRows) {
		return g, nil
	}
	if err != nil {
		return g, err
	}

	var changed pgx.Row
	if w.Kind == WishRetry {
		changed = tx.QueryRow(ctx, hastenSQL, int32(queue), id, terms.RetryAt, w.Attempts, w.Entry)
	} else {
		isError := w.Kind == WishError
		changed = tx.QueryRow(ctx, giveUpSQL, int32(queue), id, w.Erases, isError, isError && terms.Holds, terms.Strict)
	}
	err = changed.Scan(&g.Key, &g.Device, &g.Since)
	if err == nil {
		g.Kind = w.Kind
	} else if !errors.Is(err, pgx.ErrNoRows) {
		return g, err
	}

	switch {
	case w.Kind == WishSkip:
		return g, finishSkip(ctx, tx, Job{QueueID: queue, CreatedAt: now}, w, terms.Scrub)
	case g.Kind == WishError:
		return g, finishError(ctx, tx, queue, w, terms.Scrub)
	}
	return g, nil
}

// finishSkip shelves a wish's message, if that is an error.
func finishSkip(ctx context.Context, tx pgx.Tx, job Job, w Wish, scrub Scrub) error {
	job.Request = Request{Action: Shelve, Entry: w.Entry}
	_, _, err := act(ctx, tx, job, []int64{w.Message})
	if err != nil || !w.Erases {
		return err
	}
	return eraseSettled(ctx, tx, job.QueueID, Shelved, []int64{w.Message}, scrub)
}

// finishError names the operator in the error that a wish has made. It erases first, which would take the name too.
func finishError(ctx context.Context, tx pgx.Tx, queue QueueID, w Wish, scrub Scrub) error {
	if w.Erases {
		if err := eraseSettled(ctx, tx, queue, Errored, []int64{w.Message}, scrub); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, signErrorSQL, int32(queue), w.Message, w.Entry, "errored by "+w.By)
	return err
}
