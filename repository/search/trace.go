package search

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// fromPicked completes a FROM clause that begins with a subquery of rows of message. It adds what [summaryColumns]
// needs, and sorts by id.
const fromPicked = ` m, LATERAL (SELECT * FROM sluice.queue WHERE id = m.queue_id OFFSET 0) q, LATERAL ` + fragment.ProgressRowSQL + ` s
	ORDER BY m.id`

// Trace returns a trace's first messages.
func Trace(ctx context.Context, db *repository.DB, trace [16]byte, limit int) ([]record.Summary, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM `+fragment.InTraceSQL(`*`, `$1::uuid`, `ORDER BY received_at LIMIT $2`)+` m ORDER BY received_at LIMIT $2)`+fromPicked, trace, limit)
	return collectSummaries(rows)
}

// Successors returns up to limit messages that a message has handed over since a time. The zero time is no limit.
func Successors(ctx context.Context, db *repository.DB, parent int64, since time.Time, limit int) ([]record.Summary, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM sluice.message
		WHERE parent_id = $1 AND parent_id <> 0 AND received_at >= $2 AND source <> '`+string(record.EditedCopy)+`'
		ORDER BY received_at LIMIT $3)`+fromPicked, parent, since, limit)
	return collectSummaries(rows)
}

// Copies returns the newest edited copies of a message, oldest first.
func Copies(ctx context.Context, db *repository.DB, original int64, limit int) ([]record.Summary, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM sluice.message WHERE source = '`+string(record.EditedCopy)+`' AND parent_id = $1
		ORDER BY id DESC LIMIT $2)`+fromPicked, original, limit)
	return collectSummaries(rows)
}
