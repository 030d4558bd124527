package search

import (
	"context"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// fieldGroupsSQL begins a statement with the CTE field_group. It has each folded value from $1 up to last, once for
// each queue and field name that has it. The recursion skips from one to the next, so a common value costs no more than
// a rare one.
func fieldGroupsSQL(last string) string {
	const columns = `SELECT sluice.fold(value) AS folded, queue_id, name FROM sluice.field`
	const first = ` ORDER BY sluice.fold(value), queue_id, name LIMIT 1`
	return `
	WITH RECURSIVE next_group AS (
		(` + columns + ` WHERE sluice.fold(value) >= sluice.fold($1)` + first + `)
		UNION ALL
		SELECT f.* FROM next_group p, LATERAL (` + columns + `
			WHERE (sluice.fold(value), queue_id, name) > (p.folded, p.queue_id, p.name)` + first + `) f
		WHERE p.folded <= ` + last + `),
	field_group AS (SELECT * FROM next_group WHERE folded <= ` + last + `)`
}

// newestOfGroupSQL is a lateral subquery, without its limit, for the newest messages of the row p of field_group.
const newestOfGroupSQL = `SELECT message_id FROM sluice.field
	WHERE sluice.fold(value) = p.folded AND queue_id = p.queue_id AND name = p.name ORDER BY message_id DESC`

// ByTerm returns the newest messages, in any queue, whose trace id, source id or any declared field is term. Letter case
// and surrounding spaces are ignored. If a message was split when it arrived, its source id finds its first part.
func ByTerm(ctx context.Context, db *repository.DB, term string, limit int) ([]record.Hit, error) {
	trimmed := pasted.Trim(term)
	hits, err := byStoredForm(ctx, db, record.IndexText(trimmed), limit)
	// The digest of a long value covers the spaces around it.
	if err == nil && len(hits) == 0 && trimmed != term && record.IndexText(term) != term {
		return byStoredForm(ctx, db, record.IndexText(term), limit)
	}
	return hits, err
}

func byStoredForm(ctx context.Context, db *repository.DB, value string, limit int) ([]record.Hit, error) {
	var trace *[16]byte
	if first, last, ok := traceRange(value); ok && first == last {
		trace = &first
	}
	rows, _ := db.Console.Query(ctx, fieldGroupsSQL(`sluice.fold($1)`)+`
		SELECT DISTINCT ON (message_id) * FROM (
			SELECT p.queue_id, f.message_id, 'field' AS matched, p.name FROM field_group p, LATERAL (`+newestOfGroupSQL+` LIMIT $2) f
			UNION ALL
			SELECT queue_id, id, 'trace_id', '' FROM `+fragment.InTraceSQL(`queue_id, id`, `$3::uuid`, `ORDER BY received_at DESC LIMIT $2`)+` m
			UNION ALL
			SELECT a.*, 'source_id', '' FROM unnest(ARRAY[$1, $4]) AS u (id), LATERAL (
				SELECT queue_id, id FROM sluice.message
				WHERE sluice.source_hash(source_id) = sluice.source_hash(u.id) AND sluice.fold(source_id) = sluice.fold(u.id)
				  AND source_id <> '' OFFSET 0) a) hit
		ORDER BY message_id DESC, matched, name LIMIT $2`, value, limit, trace, record.PartID(value, 0))
	return collectHits(ctx, db, rows)
}

// minTraceDigits is how many hex digits are taken for the start of a trace id.
const minTraceDigits = 8

// traceparent matches the header of that name. Its group is the trace id.
var traceparent = regexp.MustCompile(`^[[:xdigit:]]{2}-([[:xdigit:]]{32})-[[:xdigit:]]{16}-[[:xdigit:]]{2}$`)

// traceRange returns the first and the last trace id that start with text.
func traceRange(text string) (first, last [16]byte, ok bool) {
	digits := strings.ReplaceAll(traceparent.ReplaceAllString(text, "$1"), "-", "")
	missing := hex.EncodedLen(len(first)) - len(digits)
	if len(digits) < minTraceDigits || missing < 0 {
		return first, last, false
	}
	if _, err := hex.Decode(first[:], []byte(digits+strings.Repeat("0", missing))); err != nil {
		return first, last, false
	}
	_, err := hex.Decode(last[:], []byte(digits+strings.Repeat("f", missing)))
	return first, last, err == nil
}

// collectHits reads rows of a queue, an id, a [record.Match] and a field's name, and adds the messages' summaries. It
// keeps the first row of each message.
func collectHits(ctx context.Context, db *repository.DB, rows pgx.Rows) ([]record.Hit, error) {
	var unique []record.Hit
	var hit record.Hit
	byID := map[int64]record.Hit{}
	_, err := pgx.ForEachRow(rows, []any{&hit.QueueID, &hit.ID, &hit.Matched, &hit.Field}, func() error {
		if _, seen := byID[hit.ID]; !seen {
			byID[hit.ID] = hit
			unique = append(unique, hit)
		}
		return nil
	})
	if err != nil || len(unique) == 0 {
		return nil, err
	}
	summaries, err := Summaries(ctx, db,
		pg.Column(unique, func(h record.Hit) record.QueueID { return h.QueueID }), pg.Column(unique, func(h record.Hit) int64 { return h.ID }))
	hits := make([]record.Hit, len(summaries))
	for i, summary := range summaries {
		hits[i] = byID[summary.ID]
		hits[i].Summary = summary
	}
	return hits, err
}
