package repository

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/layout"
)

// A Summary is a stored message without its bodies, metadata and history.
type Summary struct {
	ID             int64
	QueueID        QueueID
	Channel, Queue string
	TraceID        [16]byte
	// Parent is the message that handed this one over, or 0.
	Parent     int64
	Key        string
	Source     string
	SourceID   string
	Fields     map[string]string
	Size       int32
	ReceivedAt time.Time
	State      State
	// Device is where the message resumes or ended, and Reason is why.
	Device, Reason string
	// ResumePoint is what is stored for Device: its ID, or a point that is no device.
	ResumePoint string
	Attempts    int32
	// TriedAt is the end of the last try, and DueAt the earliest time of the next. Either may be zero.
	TriedAt, DueAt time.Time
	// Cancels and Doubt are as in [Progress], for a message that waits.
	Cancels int32
	Doubt   *doubt.Record
	// Holds says that the message is an error that holds its key.
	Holds bool
	// Erased says that the body is no longer stored.
	Erased bool
	// Restricted says that only administrators may read the message as it was received,
	// and FinalRestricted as it left or will resume. The first implies the second.
	Restricted, FinalRestricted bool
}

// Detail is a stored message without its bodies.
type Detail struct {
	Summary
	History string
	// Unreviewed says that History has still to be checked for secrets.
	Unreviewed bool
	// Ahead says that the devices ahead of the queue are part of its way.
	Ahead bool
	// Meta is as received, and FinalMeta as the message left or will resume. It is empty if unchanged.
	Meta, FinalMeta string
	// Changed says that the body as it left, or will resume, is not the one received.
	Changed bool
	// FinalSize is the size of that body, and KeptSize how much of it is stored.
	FinalSize, KeptSize int32
}

// standingSQL is a lateral subquery that gives the pending or outcome row of the message m.
const standingSQL = `(
	SELECT CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state, device, reason, attempts, tried_at, due_at,
	       false AS holds, history, meta, body, 0 AS full_size, cancels, coalesce(doubt, '') AS doubt
	FROM sluice.pending WHERE queue_id = m.queue_id AND ` + delayedOrNot + ` AND id = m.id
	UNION ALL
	SELECT state::text, device, reason, attempts, settled_at, NULL, held_key IS NOT NULL, history, meta, body, full_size, 0, ''
	FROM sluice.outcome WHERE state = ANY (` + settledStates + `) AND queue_id = m.queue_id AND id = m.id
	LIMIT 1)`

// delayedOrNot lets the key of pending find a message in either state.
const delayedOrNot = `delayed = ANY ('{f,t}')`

const settledStates = `'{processed,filtered,errored,shelved}'::sluice.state[]`

const summaryColumns = `m.id, m.queue_id, q.channel, q.name, m.trace_id, m.key,
	sluice.device_name(q.device_names, m.source), m.source_id, m.fields, m.size,
	m.received_at, s.state, s.device, sluice.device_name(q.device_names, s.device),
	` + reasonSQL + `, s.attempts, s.tried_at, s.due_at, s.holds, m.body IS NULL, m.parent_id,
	` + restrictedSQL + `, ` + finalRestrictedSQL + `, s.cancels, s.doubt`

// byID is the FROM clause for the message $1, in whichever queue it is.
const byID = ` FROM sluice.queue q,
	LATERAL (SELECT * FROM sluice.message WHERE queue_id = q.id AND id = $1 OFFSET 0) m, LATERAL ` + standingSQL + ` s LIMIT 1`

// byAddress is the FROM clause for the messages whose queues and ids are the arrays $1 and $2, in their order.
const byAddress = ` FROM unnest($1::int[], $2::bigint[]) AS u (queue_id, id),
	LATERAL (SELECT * FROM sluice.queue WHERE id = u.queue_id OFFSET 0) q,
	LATERAL (SELECT * FROM sluice.message WHERE queue_id = u.queue_id AND id = u.id OFFSET 0) m, LATERAL ` + standingSQL + ` s `

func scanSummary(row pgx.Row, s *Summary, more ...any) error {
	var fields, doubts string
	var tried, due *time.Time
	err := row.Scan(append([]any{&s.ID, &s.QueueID, &s.Channel, &s.Queue, &s.TraceID, &s.Key, &s.Source, &s.SourceID, &fields,
		&s.Size, &s.ReceivedAt, &s.State, &s.ResumePoint, &s.Device, &s.Reason, &s.Attempts, &tried, &due, &s.Holds, &s.Erased, &s.Parent,
		&s.Restricted, &s.FinalRestricted, &s.Cancels, &doubts}, more...)...)
	if err != nil {
		return found(err)
	}
	s.Doubt = doubt.Decode(doubts)
	if s.ResumePoint == layout.End {
		s.Device = ""
	}
	if s.TriedAt, s.DueAt = zeroTime(tried), zeroTime(due); fields == "" {
		return nil
	}
	return json.Unmarshal([]byte(fields), &s.Fields)
}

func collectSummaries(rows pgx.Rows) ([]Summary, error) {
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Summary, err error) {
		err = scanSummary(row, &s)
		return s, err
	})
}

// Summaries returns those of the messages that are stored, in the order
// given. queues has the queue of each id.
func (db *DB) Summaries(ctx context.Context, queues []QueueID, ids []int64) ([]Summary, error) {
	rows, _ := db.desk.Query(ctx, `SELECT `+summaryColumns+byAddress, queues, ids)
	return collectSummaries(rows)
}

// Message returns one message, or [ErrNotFound].
func (db *DB) Message(ctx context.Context, id int64) (d Detail, err error) {
	err = scanSummary(db.desk.QueryRow(ctx, `SELECT `+summaryColumns+`, m.ahead, s.history, `+unreviewedTextSQL+`, m.meta, coalesce(s.meta, ''),
		s.body IS NOT NULL, greatest(s.full_size, coalesce(octet_length(s.body), m.size)), coalesce(octet_length(s.body), m.size)`+byID, id),
		&d.Summary, &d.Ahead, &d.History, &d.Unreviewed, &d.Meta, &d.FinalMeta, &d.Changed, &d.FinalSize, &d.KeptSize)
	return d, err
}

// Body returns up to limit bytes of a message's body, as received or, if
// final, as it left or will resume. It is nil if the body was erased.
func (db *DB) Body(ctx context.Context, id int64, final bool, limit int32) (body []byte, err error) {
	err = db.desk.QueryRow(ctx, `SELECT substring(coalesce(CASE WHEN $2 THEN s.body END, `+bodyStartSQL+`) FOR $3)`+byID, id, final, limit).Scan(&body)
	return body, found(err)
}
