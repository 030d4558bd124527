package repository

import (
	"context"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/internal/doubt"
)

// Work is a queued message with all that it takes to process it.
type Work struct {
	Ref      Ref
	TraceID  [16]byte
	Hops     int32
	Copies   int32
	SourceID string
	// Restricted says that only administrators may read the message as it was received.
	Restricted bool
	// Body and Meta are as received. Body is nil where Progress has its own.
	Body []byte
	Meta string
	Progress
}

// A table's name and conditions go between these, to give its rows in the queue $1 and the [runs] $2 and $3.
const (
	inRuns = ` FROM unnest($2::bigint[], $3::bigint[]) AS u (first, last), LATERAL (SELECT * FROM `
	ofRun  = ` queue_id = $1 AND id BETWEEN u.first AND u.last OFFSET 0) r`
)

// Load returns those of the messages that are still queued, by id. It takes
// the caller's word for those whose refs say that they are untouched.
func (db *DB) Load(ctx context.Context, queue QueueID, refs []Ref) (map[int64]*Work, error) {
	loaded, all := make(map[int64]*Work, len(refs)), make([]Work, len(refs))
	var doubtful []turnOf
	for i, ref := range refs {
		if all[i].Ref, loaded[ref.ID] = ref, &all[i]; !ref.Untouched {
			doubtful = append(doubtful, turnOf{id: ref.ID})
		}
	}
	var batch pgx.Batch
	// The messages are read first: one that is still queued afterwards had its body then.
	wanted := runsOf(column(refs, func(ref Ref) turnOf { return turnOf{id: ref.ID} }))
	batch.Queue(`SELECT id, trace_id, received_at, hops, copies, restricted, final_restricted, source_id, meta, body`+inRuns+`sluice.message WHERE`+ofRun,
		int32(queue), wanted.first, wanted.last,
	).Query(func(rows pgx.Rows) error {
		var w Work
		_, err := pgx.ForEachRow(rows, []any{&w.Ref.ID, (*rawID)(&w.TraceID), &w.Since, &w.Hops, &w.Copies, &w.Restricted, &w.FinalRestricted, &w.SourceID, &w.Meta, &w.Body}, func() error {
			into := loaded[w.Ref.ID]
			if w.Ref, w.State = into.Ref, ""; w.Ref.Untouched && w.Body != nil {
				w.State = Queued
			}
			*into = w
			return nil
		})
		return err
	})
	queuePieces(&batch, queue, refs, loaded)
	if doubtful != nil {
		queueProgress(&batch, queue, runsOf(doubtful), loaded)
	}
	err := db.send(ctx, &batch)
	maps.DeleteFunc(loaded, func(_ int64, w *Work) bool { return w.State != Queued })
	return loaded, err
}

// queueProgress adds how far they have come to those of the loaded messages that are queued.
func queueProgress(batch *pgx.Batch, queue QueueID, wanted runs, loaded map[int64]*Work) {
	batch.Queue(`
		SELECT id, turn, size, key, order_rule, since, due_at, attempts, resends, failures, cancels, woken, device, reason, history, coalesce(meta, ''), body,
		       coalesce(doubt, '')`+
		inRuns+`sluice.pending WHERE NOT delayed AND`+ofRun, int32(queue), wanted.first, wanted.last).Query(func(rows pgx.Rows) error {
		var ref Ref
		var due pgtype.Timestamptz
		var doubts string
		p := Progress{State: Queued}
		_, err := pgx.ForEachRow(rows, []any{&ref.ID, &ref.Turn, &ref.Size, &ref.Key, &ref.Rule, &p.Since, &due, &p.Attempts, &p.Resends, &p.Failures,
			&p.Cancels, &p.Woken, &p.Device, &p.Reason, &p.History, &p.Meta, &p.Body, &doubts}, func() error {
			w := loaded[ref.ID]
			p.FinalRestricted, p.Doubt = w.FinalRestricted, doubt.Decode(doubts)
			ref.MetaSize, ref.Extra, ref.DueAt = int32(len(w.Meta)), p.Weight(), due.Time
			if w.Ref, w.Progress = ref, p; p.Body != nil {
				w.Body = nil
			} else if w.Body == nil {
				w.State = "" // it has lost a piece
			}
			return nil
		})
		return err
	})
}

// A rawID takes a uuid without the driver's use of reflection.
type rawID [16]byte

func (id *rawID) ScanUUID(value pgtype.UUID) error {
	*id = value.Bytes
	return nil
}

// Oldest returns the next waiting messages beyond an id, with no body or metadata.
func (db *DB) Oldest(ctx context.Context, queue QueueID, after int64, limit int) (oldest []*Work, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT id, turn, size, key, CASE WHEN delayed THEN 'delayed' ELSE 'queued' END, since, attempts, resends, history
		FROM ((SELECT * FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id > $2 ORDER BY id LIMIT $3)
		      UNION ALL
		      (SELECT * FROM sluice.pending WHERE queue_id = $1 AND delayed AND id > $2 ORDER BY id LIMIT $3)) p
		ORDER BY id LIMIT $3`, int32(queue), after, limit,
	).Query(func(rows pgx.Rows) (err error) {
		oldest, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Work, error) {
			w := new(Work)
			return w, row.Scan(&w.Ref.ID, &w.Ref.Turn, &w.Ref.Size, &w.Ref.Key, &w.State, &w.Since, &w.Attempts, &w.Resends, &w.History)
		})
		return err
	})
	err = db.send(ctx, &batch)
	return oldest, err
}
