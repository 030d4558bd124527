package devicestate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A JournalEntry is what a destination keeps about one delivery.
type JournalEntry struct {
	// Key is the delivery's idempotency key. Message is 0 if the message is not stored.
	Key     string
	Message int64
	// Replaces is the version that a write expects to find, or empty for none.
	Version, Replaces string
	Value             []byte
}

// journalLiveSQL is true of the row j unless it belongs to no stored message and has expired.
const journalLiveSQL = `(j.message_id <> 0 OR j.expires_at > now())`

// ReadJournal returns the entries that have one of the keys.
func ReadJournal(ctx context.Context, db *repository.DB, keys []string) (map[string]JournalEntry, error) {
	entries := map[string]JournalEntry{}
	var e JournalEntry
	var batch pgx.Batch
	pg.AddQuery(&batch, `
		SELECT u.key, j.* FROM unnest($1::text[]) AS u (key),
		LATERAL (SELECT version, value FROM sluice.journal j WHERE idempotency_key = u.key AND `+journalLiveSQL+` OFFSET 0) j`,
		[]any{keys}, []any{&e.Key, &e.Version, &e.Value}, func() { entries[e.Key] = e })
	return entries, db.Send(ctx, &batch)
}

// WriteJournal stores the entries. If one of their keys has a stored version that is neither the entry's Replaces nor
// its Version, it stores none and reports false. It is safe to repeat. Entries without a message are kept until
// keepUntil.
func WriteJournal(
	ctx context.Context, db *repository.DB, queue record.QueueID, entries []JournalEntry, keepUntil time.Time,
) (written bool, err error) {
	// Every write locks its rows in this order, so writes cannot deadlock.
	entries = slices.SortedFunc(slices.Values(entries), func(a, b JournalEntry) int { return strings.Compare(a.Key, b.Key) })
	var batch pgx.Batch
	for _, e := range entries {
		batch.Queue(`
			WITH written AS (
				INSERT INTO sluice.journal AS j (message_id, expires_at, queue_id, idempotency_key, version, value)
				VALUES ($1, $2, $3, $4, $5, $6)
				ON CONFLICT (idempotency_key) DO UPDATE SET expires_at = $2, version = $5, value = $6
				WHERE j.version IN ($5, $7) OR NOT `+journalLiveSQL+`
				RETURNING true)
			SELECT sluice.refuse('`+fragment.CodeRaced+`', 'a journal entry has changed') WHERE NOT EXISTS (SELECT FROM written)`,
			e.Message, keepUntil, int32(queue), e.Key, e.Version, e.Value, e.Replaces)
	}
	err = repository.TranslateError(db.Send(ctx, &batch))
	if errors.Is(err, repository.ErrRaced) {
		return false, nil
	}
	return err == nil, err
}

// SweepJournalSQL deletes up to $1 entries that have expired, and up to $1 whose messages no longer wait.
var SweepJournalSQL = `
	DELETE FROM sluice.journal WHERE ctid = ANY (
		ARRAY(SELECT ctid FROM sluice.journal WHERE message_id = 0 AND expires_at <= now() LIMIT $1 FOR UPDATE SKIP LOCKED) ||
		ARRAY(SELECT ctid FROM sluice.journal j WHERE message_id <> 0
		      AND coalesce(` + fragment.StateSQL(`j.queue_id`, `j.message_id`) + `, '') NOT IN ('queued', 'delayed')
		      LIMIT $1 FOR UPDATE SKIP LOCKED))`
