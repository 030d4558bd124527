package search

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// Detail is a stored message without its bodies.
type Detail struct {
	record.Summary
	History string
	// Unreviewed says that History has not been checked for secrets yet.
	Unreviewed bool
	// RunsPreQueue says that the message's path includes the devices before the queue.
	RunsPreQueue bool
	// Meta is the metadata as received. FinalMeta is the metadata as the message ended or will resume, or empty if
	// unchanged.
	Meta, FinalMeta string
	// Changed says that the final body differs from the one received.
	Changed bool
	// FinalSize is the size of the final body, and KeptSize is how much of it is stored.
	FinalSize, KeptSize int32
}

// summaryColumns are the columns of a [record.Summary], from the message m, its queue q and its progress row s.
const summaryColumns = `m.id, m.queue_id, q.channel, q.name, m.trace_id, m.key,
	sluice.device_name(q.device_names, m.source), m.source_id, m.fields, m.size,
	m.received_at, s.state, s.device, sluice.device_name(q.device_names, s.device),
	` + fragment.ReasonSQL + `, s.attempts, s.tried_at, s.due_at, s.holds, m.body IS NULL, m.parent_id,
	` + fragment.RestrictedSQL + `, ` + fragment.FinalRestrictedSQL + `, s.cancels, s.doubt,
	coalesce(m.fix_position, 0), s.replaced_by IS NOT NULL, coalesce(s.replaced_by, 0), ` + movedToSQL + `, ` + copiedByJobSQL

// movedToSQL gives [record.Summary.MovedTo]. A move settles a message as processed, at no device.
const movedToSQL = `CASE WHEN s.state = 'processed' AND s.device = '' AND starts_with(s.reason, '` + record.MovedReason + `')
	THEN substr(s.reason, length('` + record.MovedReason + `') + 1) ELSE '' END`

// copiedByJobSQL gives [record.Summary.CopiedByJob]. The history of such a copy starts with the operator's step.
const copiedByJobSQL = `m.parent_id <> 0 AND strpos(substr(s.history, 1, 40), '"o":"` + string(record.Copy) + `"') > 0`

// byID is the FROM clause for the message $1, in whichever queue it is.
const byID = ` FROM sluice.queue q,
	LATERAL (SELECT * FROM sluice.message WHERE queue_id = q.id AND id = $1 OFFSET 0) m, LATERAL ` + fragment.ProgressRowSQL + ` s LIMIT 1`

// byAddress is the FROM clause for the messages whose queues and ids are the arrays $1 and $2, in their order.
const byAddress = ` FROM unnest($1::int[], $2::bigint[]) AS u (queue_id, id),
	LATERAL (SELECT * FROM sluice.queue WHERE id = u.queue_id OFFSET 0) q,
	LATERAL (SELECT * FROM sluice.message WHERE queue_id = u.queue_id AND id = u.id OFFSET 0) m, LATERAL ` + fragment.ProgressRowSQL + ` s `

// scanSummary scans [summaryColumns] into s, and any further columns into more.
func scanSummary(row pgx.Row, s *record.Summary, more ...any) error {
	var fields, doubts string
	var tried, due *time.Time
	err := row.Scan(append([]any{&s.ID, &s.QueueID, &s.Channel, &s.Queue, &s.TraceID, &s.Key, &s.Sender, &s.SourceID, &fields,
		&s.Size, &s.ReceivedAt, &s.State, &s.ResumePoint, &s.Device, &s.Reason, &s.Attempts, &tried, &due, &s.HoldsKey, &s.Erased, &s.Parent,
		&s.Restricted, &s.FinalRestricted, &s.Cancels, &doubts, &s.FixPosition, &s.Replaced, &s.ReplacedBy,
		&s.MovedTo, &s.CopiedByJob}, more...)...)
	if err != nil {
		return repository.MapNoRows(err)
	}
	s.Doubt = doubt.Decode(doubts)
	if s.ResumePoint == layout.End {
		s.Device = ""
	}
	s.TriedAt = pg.TimeOrZero(tried)
	s.DueAt = pg.TimeOrZero(due)
	if fields == "" {
		return nil
	}
	return json.Unmarshal([]byte(fields), &s.Fields)
}

func collectSummaries(rows pgx.Rows) ([]record.Summary, error) {
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (s record.Summary, err error) {
		err = scanSummary(row, &s)
		return s, err
	})
}

// Summaries returns those of the messages that are stored, in the order
// given. queues has the queue of each id.
func Summaries(ctx context.Context, db *repository.DB, queues []record.QueueID, ids []int64) ([]record.Summary, error) {
	rows, _ := db.Console.Query(ctx, `SELECT `+summaryColumns+byAddress, queues, ids)
	return collectSummaries(rows)
}

// Message returns one message, or [repository.ErrNotFound].
func Message(ctx context.Context, db *repository.DB, id int64) (d Detail, err error) {
	row := db.Console.QueryRow(ctx, `
		SELECT `+summaryColumns+`, m.ahead, s.history, `+fragment.UnreviewedTextSQL+`, m.meta, coalesce(s.meta, ''),
		       s.body IS NOT NULL, greatest(s.full_size, coalesce(octet_length(s.body), m.size)),
		       coalesce(octet_length(s.body), m.size)`+byID, id)
	err = scanSummary(row, &d.Summary, &d.RunsPreQueue, &d.History, &d.Unreviewed, &d.Meta, &d.FinalMeta, &d.Changed, &d.FinalSize, &d.KeptSize)
	return d, err
}

// Body returns up to limit bytes of a message's body as it was received, or with final as it ended or will resume. It
// returns nil if the body was erased.
func Body(ctx context.Context, db *repository.DB, id int64, final bool, limit int32) (body []byte, err error) {
	err = db.Console.QueryRow(ctx, `SELECT substring(coalesce(CASE WHEN $2 THEN s.body END, `+fragment.BodyStartSQL+`) FOR $3)`+byID, id,
		final, limit).Scan(&body)
	return body, repository.MapNoRows(err)
}

// Contents returns, by id, those of the messages that are stored. Each has its Body, Meta and RunsPreQueue.
func Contents(ctx context.Context, db *repository.DB, queue record.QueueID, ids []int64) (map[int64]record.Message, error) {
	rows, _ := db.Console.Query(ctx, `SELECT m.id, `+fragment.BodySQL+`, m.meta, m.ahead FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m`, int32(queue), ids)
	contents := make(map[int64]record.Message, len(ids))
	var m record.Message
	_, err := pgx.ForEachRow(rows, []any{&m.ID, &m.Body, &m.Meta, &m.RunsPreQueue}, func() error {
		contents[m.ID] = m
		return nil
	})
	return contents, err
}
