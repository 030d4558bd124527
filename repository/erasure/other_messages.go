package erasure

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

const (
	// stepScan is the most messages that one step examines. It also ends at stepBytes.
	stepScan = 2000
	// maxMentionIDs is how many ids of messages with a mention a receipt lists.
	maxMentionIDs = 100
)

// likeSQL returns a condition that is true for every text that mentions the value, and for few others. $2 is the
// matcher's LikePatterns.
func likeSQL(text string) string { return `lower((` + text + `) COLLATE "C") LIKE ANY ($2::text[])` }

// decodedSQL gives the bytes that the metadata and the history of the message m have in base64: see [metaLayout] and [historyLayout].
const decodedSQL = `(
	SELECT string_agg(encode(decode(found[1], 'base64'), 'escape'), ' ') FROM concat(m.meta, s.meta, s.history) AS texts, regexp_matches(texts,
		'"(?:bytes|suffix|body":\{"b|replaced":\{"b)":"((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"', 'g') AS found)`

// scanSQL gives the next messages of the queue $3 after the id $4, and whether each may mention the value. It takes up to $5
// messages, or $6 bytes. The messages that the erasure $1 has still to erase, or has left, are counted elsewhere.
var scanSQL = `
	SELECT m.id, CASE
		WHEN (SELECT erased_as IS NULL FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.id) THEN false
		ELSE ` + likeSQL(`concat_ws(' ', m.key, m.source_id, m.fields, m.meta, s.meta, s.reason, s.history, `+decodedSQL+`,
			encode(`+fragment.BodySQL+`, 'escape'), encode(s.body, 'escape'))`) + ` END
	FROM (
		SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS earlier
		FROM (SELECT * FROM sluice.message WHERE queue_id = $3 AND id > $4 ORDER BY id LIMIT $5) m) m,
	LATERAL ` + fragment.ProgressRowSQL + ` s WHERE earlier < $6`

// scanMessages looks for the value in the next of the messages that remain.
func (r *run) scanMessages(ctx context.Context) error {
	if !r.at.Scans {
		r.begin(scrubbingTables)
		return nil
	}
	queue := r.at.After.Queue
	var candidates []address
	var mayMention bool
	rows, _ := r.tx.Query(ctx, scanSQL, r.id, r.matcher.LikePatterns(), int32(queue), r.at.After.ID, stepScan, stepBytes)
	read, err := pgx.ForEachRow(rows, []any{&r.at.After.ID, &mayMention}, func() error {
		if mayMention {
			candidates = append(candidates, r.at.After)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if read.RowsAffected() == 0 {
		return r.nextQueue(ctx)
	}
	for _, candidate := range candidates {
		if err := r.scrubOrReport(ctx, candidate); err != nil {
			return err
		}
	}
	return nil
}

// nextQueue moves the scan to the next queue that has messages, or ends it.
func (r *run) nextQueue(ctx context.Context) error {
	var next record.QueueID
	err := r.tx.QueryRow(ctx, `SELECT queue_id FROM sluice.message WHERE queue_id > $1 ORDER BY queue_id, id LIMIT 1`,
		int32(r.at.After.Queue)).Scan(&next)
	r.at.After = address{Queue: next}
	if errors.Is(err, pgx.ErrNoRows) {
		r.begin(scrubbingTables)
		return nil
	}
	return err
}

// scrubOrReport handles a message that is not known to be the person's, and may mention the value.
//
// Its body is never changed. Nor is a waiting message, whose order depends on its key. Such messages are reported.
// From any other, the value is removed.
func (r *run) scrubOrReport(ctx context.Context, a address) error {
	stored, err := r.readTexts(ctx, a)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	if stored.isMatch {
		return nil // it has just arrived, and the next round finds it by its field
	}
	if stored.hasField && r.matcher.IsNumber() {
		return nil // it is another person's, and the number is something else, such as an order's
	}
	inBody, err := r.bodyMentions(ctx, a)
	if err != nil {
		return err
	}
	scrubbed := stored.scrubbed(r.matcher)
	inTexts := scrubbed != stored
	keepsKey := stored.blocksOthers && scrubbed.key != stored.key
	switch {
	case inBody, inTexts && stored.state.Waits(), keepsKey:
		r.result.Mentions++
		if len(r.result.MentionIDs) < maxMentionIDs {
			r.result.MentionIDs = append(r.result.MentionIDs, a.ID)
		}
	case inTexts:
		increment(&r.result.Scrubbed, "other messages")
		return r.writeTexts(ctx, a, stored, scrubbed)
	}
	return nil
}

// bodyMentions reports whether a message's body mentions the value, as it was received or in its final form.
func (r *run) bodyMentions(ctx context.Context, a address) (bool, error) {
	var received, final []byte
	err := r.tx.QueryRow(ctx, `
		SELECT `+fragment.BodySQL+`, s.body FROM sluice.message m, LATERAL `+fragment.ProgressRowSQL+` s
		WHERE m.queue_id = $1 AND m.id = $2`, int32(a.Queue), a.ID).Scan(&received, &final)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	return r.matcher.In(string(received)) || r.matcher.In(string(final)), err
}

func increment(counts *map[string]int64, kind string) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[kind]++
}
