package repository

import (
	"context"
	"time"
)

// CopySource is the source of an edited copy, whose parent is its original. No device can have this name.
const CopySource = "#copy"

// CopyOf returns the message of which this one is an edited copy, or 0.
func (s Summary) CopyOf() int64 {
	if s.Source != CopySource {
		return 0
	}
	return s.Parent
}

// fromPicked follows a subquery m of whole messages, and gives their summaries in the order of their ids.
const fromPicked = ` m, LATERAL (SELECT * FROM sluice.queue WHERE id = m.queue_id OFFSET 0) q, LATERAL ` + standingSQL + ` s ORDER BY m.id`

// Trace returns a trace's first messages.
func (db *DB) Trace(ctx context.Context, trace [16]byte, limit int) ([]Summary, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM sluice.message WHERE trace_id = $1 ORDER BY received_at LIMIT $2)`+fromPicked, trace, limit)
	return collectSummaries(rows)
}

// Successors returns up to limit messages that parent handed over. No index
// leads from a parent to them, so it looks among the next few of its trace from a time on.
func (db *DB) Successors(ctx context.Context, parent *Summary, from time.Time, among, limit int) ([]Summary, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM (SELECT * FROM sluice.message WHERE trace_id = $1 AND received_at >= $2 ORDER BY received_at LIMIT $3) near
		WHERE parent_id = $4 LIMIT $5)`+fromPicked, parent.TraceID, from, among, parent.ID, limit)
	return collectSummaries(rows)
}

// Copies returns the newest edited copies of a message, oldest first.
func (db *DB) Copies(ctx context.Context, original int64, limit int) ([]Summary, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+summaryColumns+` FROM (
		SELECT * FROM sluice.message WHERE source = '`+CopySource+`' AND parent_id = $1 ORDER BY id DESC LIMIT $2)`+fromPicked, original, limit)
	return collectSummaries(rows)
}
