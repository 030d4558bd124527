package erasure

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

const (
	// stepScan is the most messages that one step examines. It also ends at stepBytes.
	stepScan = 2000
	// maxListedIDs limits each list of messages in a receipt.
	maxListedIDs = 100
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
		WHEN (SELECT erased_as IS NULL AND NOT spared FROM sluice.erasure_item WHERE erasure_id = $1 AND message_id = m.id) THEN false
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
		if err := r.report(ctx, candidate); err != nil {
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

// report adds a message to the receipt if it mentions the value. It is not known to be the person's, so it is never changed.
func (r *run) report(ctx context.Context, a address) error {
	stored, err := r.readTexts(ctx, a)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	owner, err := r.ownerOf(ctx, a)
	if err != nil {
		return err
	}
	content, history := r.contentMatcher(), r.matcher
	switch {
	case owner == r.folded && stored.hasField:
		return nil // it has just arrived, and the next round finds it by its field
	case owner == r.folded || owner == "":
	case r.matcher.IsNumber():
		return nil // it is another person's, and the number is something else, such as an order's
	default:
		content = r.matcher.Except(owner)
		history = content
	}
	inBody, err := r.bodyMentions(ctx, a, content)
	if inBody || stored.mention(content, history) {
		r.result.Mentions++
		if len(r.result.MentionIDs) < maxListedIDs {
			r.result.MentionIDs = append(r.result.MentionIDs, a.ID)
		}
	}
	return err
}

// contentMatcher returns the matcher for what a sender wrote, which has none of Sluice's own words.
func (r *run) contentMatcher() mention.Matcher {
	if r.matcher.IsShort() {
		return r.matcher
	}
	return r.matcher.Anywhere()
}

// ownerOf returns the folded value in the field of a message, or else of its nearest ancestor that has one. It may be empty.
func (r *run) ownerOf(ctx context.Context, a address) (value string, err error) {
	err = r.tx.QueryRow(ctx, `
		WITH RECURSIVE line AS (
			SELECT parent_id, `+valueSQL("m")+` AS value FROM sluice.message m WHERE queue_id = $1 AND id = $3
			UNION ALL
			SELECT p.parent_id, `+valueSQL("p")+` FROM line m, LATERAL `+parentSQL+` p WHERE m.value = '')
		SELECT coalesce(max(value), '') FROM line`, int32(a.Queue), r.Field, a.ID).Scan(&value)
	return value, err
}

// bodyMentions reports whether a message's body mentions the value, as it was received or in its final form.
func (r *run) bodyMentions(ctx context.Context, a address, m mention.Matcher) (bool, error) {
	var received, final []byte
	err := r.tx.QueryRow(ctx, `
		SELECT `+fragment.BodySQL+`, s.body FROM sluice.message m, LATERAL `+fragment.ProgressRowSQL+` s
		WHERE m.queue_id = $1 AND m.id = $2`, int32(a.Queue), a.ID).Scan(&received, &final)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	return m.In(string(received)) || m.In(string(final)), err
}

func increment(counts *map[string]int64, kind string) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[kind]++
}
