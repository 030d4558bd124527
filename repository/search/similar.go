package search

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// No index has the starts of source ids, the middles of fields or the keys of settled messages. So the searches for
// these read a sample: a few messages of each of the following kinds.
var (
	// openSampleSQL gives the ids of the queue q that are likely to be stuck: its newest errored and shelved messages,
	// and its oldest queued and delayed ones. It has up to $2 of each.
	openSampleSQL = `
		(SELECT id FROM sluice.outcome WHERE state = 'errored' AND queue_id = q.id ORDER BY id DESC LIMIT $2)
		UNION ALL ` + fragment.QueuedSQL(`q.id`, `id`, `$2`) + `
		UNION ALL (SELECT id FROM sluice.pending WHERE queue_id = q.id AND delayed ORDER BY id LIMIT $2)
		UNION ALL (SELECT id FROM sluice.outcome WHERE state = 'shelved' AND queue_id = q.id ORDER BY id DESC LIMIT $2)`
	// openMessagesSQL is a lateral subquery for the rows of those messages.
	openMessagesSQL = `SELECT m.* FROM (` + openSampleSQL + `) o,
		LATERAL (SELECT id, key, source_id, fields FROM sluice.message WHERE queue_id = q.id AND id = o.id OFFSET 0) m`
	// newestMessagesSQL is a lateral subquery for the $3 newest messages of the queue q.
	newestMessagesSQL = `SELECT id, key, source_id, fields FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT $3`
)

const (
	// openSample and newestSample are the sizes of the samples of one queue.
	openSample   = 100
	newestSample = 500
	// hitsPerValue keeps one common value from filling the list of prefix matches.
	hitsPerValue = 5
	// maxPrefixBytes is less than the part of a long value that is stored as it is.
	maxPrefixBytes = 190
)

// ByPrefix returns messages, in any queue, whose trace id, source id or any declared field starts with term. It
// compares as [ByTerm] does. Source ids are compared only for the newest messages of each queue, and for those that are
// likely to be stuck.
func ByPrefix(ctx context.Context, db *repository.DB, term string, limit int) ([]record.Hit, error) {
	prefix := record.ValidText(pasted.Trim(term))
	if record.IndexText(prefix) != prefix {
		prefix = strings.ToValidUTF8(prefix[:maxPrefixBytes], "")
	}
	var firstTrace, lastTrace *[16]byte
	if first, last, ok := traceRange(prefix); ok {
		firstTrace, lastTrace = &first, &last
	}
	const traceColumns = `queue_id, id, trace_id, received_at`
	rows, _ := db.Console.Query(ctx, fieldGroupsSQL(`sluice.fold($1) || chr(1114111)`)+`
		SELECT p.queue_id, f.message_id, 'field', p.name FROM field_group p, LATERAL (`+newestOfGroupSQL+` LIMIT $5) f
		UNION ALL
		(SELECT queue_id, id, 'trace_id', '' FROM (
			(`+fragment.TraceRangesSQL(traceColumns, `$6::uuid`, `$7::uuid`)+` LIMIT $5)
			UNION ALL
			(SELECT `+traceColumns+` FROM sluice.message WHERE NOT in_trace_range AND trace_id BETWEEN $6 AND $7
			 ORDER BY trace_id, received_at LIMIT $5)) m
		 ORDER BY trace_id, received_at LIMIT $5)
		UNION ALL
		SELECT q.id, m.id, 'source_id', '' FROM sluice.queue q, LATERAL ((`+openMessagesSQL+`) UNION ALL (`+newestMessagesSQL+`) OFFSET 0) m
		WHERE m.source_id <> '' AND starts_with(sluice.fold(m.source_id), (SELECT sluice.fold($1)))
		LIMIT $4`, prefix, openSample, newestSample, 2*limit, hitsPerValue, firstTrace, lastTrace)
	// A message in both samples has two rows.
	hits, err := collectHits(ctx, db, rows)
	return hits[:min(len(hits), limit)], err
}

// OpenContaining returns messages, of those that are likely to be stuck, that have term as a part of a declared
// field. The shortest values come first, because they are closest to term.
func OpenContaining(ctx context.Context, db *repository.DB, term string, limit int) ([]record.Hit, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT q.id, m.id, 'field', f.key FROM sluice.queue q, LATERAL (`+openMessagesSQL+`) m, json_each_text(nullif(m.fields, '')::json) f
		WHERE strpos(sluice.fold(f.value), (SELECT sluice.fold($1))) > 0 AND sluice.fold(f.value) <> (SELECT sluice.fold($1))
		ORDER BY length(f.value), m.id DESC LIMIT $3`, record.IndexText(pasted.Trim(term)), openSample, limit)
	return collectHits(ctx, db, rows)
}

// KeysLike returns the keys of a queue's messages that equal key if letter case and spaces are ignored. It looks at the
// newest messages and those that are likely to be stuck. It finds key itself on any waiting message, or if it is paused.
func KeysLike(ctx context.Context, db *repository.DB, queue record.QueueID, key string) ([]string, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT m.key FROM sluice.queue q, LATERAL ((`+openMessagesSQL+`) UNION ALL (`+newestMessagesSQL+`) OFFSET 0) m
		WHERE q.id = $4 AND m.key <> '' AND sluice.fold(m.key) = (SELECT sluice.fold($1))
		UNION SELECT $1 WHERE `+fragment.KeyWaitsSQL(`$4`, `$1`)+`
		UNION SELECT key FROM sluice.paused_key WHERE queue_id = $4 AND key = $1
		ORDER BY 1`, record.IndexText(key), openSample, newestSample, int32(queue))
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
