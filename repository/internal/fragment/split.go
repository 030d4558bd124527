package fragment

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
)

// PartRangeSQL is a subquery with the split_id of the message m. It has no row unless m is a part of a split.
const PartRangeSQL = `(
	SELECT split_id FROM (
		SELECT split_id, last_id FROM sluice.part_range WHERE queue_id = m.queue_id AND first_id <= m.id ORDER BY first_id DESC LIMIT 1) r
	WHERE last_id >= m.id)`

// rangesOfSplitSQL begins a FROM clause with the ranges r of the split s, and a subquery for each.
const rangesOfSplitSQL = `(SELECT * FROM sluice.part_range WHERE split_id = s.id ORDER BY first_id DESC OFFSET 0) r, LATERAL `

// WaitingPartsSQL is a FROM clause with a row for each waiting part of the split s. The last ranges come first.
var WaitingPartsSQL = rangesOfSplitSQL + Waiting{Queue: `r.queue_id`, Columns: `id`, Above: `r.first_id - 1`, Below: `r.last_id + 1`}.SQL() + ` p`

func countPartsSQL(state record.State) string {
	parts := SettledSQL(`r.queue_id`, `'`+string(state)+`'`, `r.first_id - 1`, `r.last_id + 1`, false)
	return `(SELECT count(*) FROM ` + rangesOfSplitSQL + parts + ` o)`
}

// SplitProgressSQL returns a query for [ScanSplitProgress]. picked is a subquery of rows of the table split.
// The processed parts are usually the most, so they are not counted but derived.
func SplitProgressSQL(picked string) string {
	return `
	SELECT s.id, s.queue_id, s.message_id, s.trace_id, s.file_name, s.parts, s.hops, s.restricted, q.channel, q.name, s.stored,
	       (SELECT count(*) FROM ` + WaitingPartsSQL + `), s.purged_filtered + ` + countPartsSQL(record.Filtered) + `,
	       ` + countPartsSQL(record.Errored) + `, ` + countPartsSQL(record.Shelved) + `, s.purged_errored,
	       s.created_at, s.stored_at, s.completed_at
	FROM (` + picked + `) s, LATERAL (SELECT * FROM sluice.queue WHERE id = s.queue_id OFFSET 0) q`
}

// ScanSplitProgress reads one row of [SplitProgressSQL].
func ScanSplitProgress(row pgx.CollectableRow) (p record.SplitProgress, err error) {
	var completedAt *time.Time
	err = row.Scan(&p.ID, &p.Queue, &p.Message, &p.TraceID, &p.FileName, &p.Parts, &p.Hops, &p.Restricted, &p.Channel, &p.QueueName, &p.Stored,
		&p.Waiting, &p.Filtered, &p.Errored, &p.Shelved, &p.PurgedErrored, &p.CreatedAt, &p.StoredAt, &completedAt)
	if completedAt != nil {
		p.CompletedAt = *completedAt
	}
	p.Errored += p.Shelved + p.PurgedErrored
	p.Processed = p.Stored - p.Waiting - p.Filtered - p.Errored
	return p, err
}
