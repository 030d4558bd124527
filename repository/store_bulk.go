package repository

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// bulkBytes is the size from which COPY saves more than its further round trips cost.
const bulkBytes = 128 << 10

// isBulk reports whether an intake is large, and of nothing but new messages that are to wait as they came.
func isBulk(in *Intake) bool {
	size := 0
	for _, a := range in.Arrivals {
		if !a.Untouched() || a.InDoubt {
			return false
		}
		size += len(a.Body) + 500
	}
	return size >= bulkBytes
}

// reserveSQL gives $3 new ids for the queue $1, and counts them and their $5
// bytes as queued. It gives null if the queue may know one of the source ids $4.
func reserveSQL() string {
	return `
	WITH tally AS (
		INSERT INTO sluice.tally (queue_id, queued, bytes) SELECT $1, $3, $5
		WHERE NOT ` + mayKnowSQL("unnest($4::text[])") + `
		RETURNING queued)
	SELECT (SELECT ARRAY(SELECT nextval('sluice.message_id') FROM generate_series(1, queued)) FROM tally), ` + storedSQL + `
	FROM sluice.queue q WHERE q.id = $1`
}

// storeBulk is [DB.Store] by COPY, which fills a page at a time where INSERT
// takes a row, and for which neither side holds a second copy of all the bodies.
func (db *DB) storeBulk(ctx context.Context, in *Intake) error {
	conn, err := db.work.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in its transaction

	rows, places := distinct(in.Arrivals)
	var size int64
	for _, a := range rows {
		size += int64(len(a.Body))
	}
	var reserve pgx.Batch
	var ids []int64
	reserve.Queue(`BEGIN`)
	queueLocks(&reserve, []*Intake{in})
	queueChecks(&reserve, in, rows)
	reserve.Queue(reserveSQL(), int32(in.Queue), db.node, len(rows), column(rows, func(a *Arrival) string { return a.SourceID }), size).
		QueryRow(func(row pgx.Row) error { return row.Scan(&ids, &in.Stored.Previous, &in.Stored.Revision, nil) })
	if err := conn.SendBatch(ctx, &reserve).Close(); err != nil {
		_, _ = conn.Exec(ctx, `ROLLBACK`) // so that a refusal does not cost the connection
		return err
	}
	if ids == nil {
		var store pgx.Batch
		// A short statement first stops the server's idle timer while the bodies are uploaded.
		store.Queue(`SELECT`)
		db.queueStore(&store, in, 0, false)
		store.Queue(`COMMIT`)
		queueForgetting(&store)
		return conn.SendBatch(ctx, &store).Close()
	}
	in.note(rows, places, ids)
	return bulk{int32(in.Queue), rows, ids}.commit(ctx, conn.Conn().PgConn())
}

// A bulk is new messages with their ids.
type bulk struct {
	queue int32
	rows  []*Arrival
	ids   []int64
}

// A rowWriter adds a message's rows of one table.
type rowWriter func(to *copyStream, id int64, a *Arrival)

// commit copies into every table and commits, in one round trip. After an
// error the server skips the later statements, and discards their data.
func (b bulk) commit(ctx context.Context, conn *pgconn.PgConn) error {
	var sql string
	var writers []rowWriter
	copyInto := func(table string, write rowWriter) {
		sql, writers = sql+`COPY sluice.`+table+` FROM STDIN (FORMAT binary); `, append(writers, write)
	}
	copyInto(`message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta, ahead, hops, parent_id, order_rule, copies, restricted, body)`, b.message)
	if slices.ContainsFunc(b.rows, func(a *Arrival) bool { return len(a.Body) > pieceSize }) {
		copyInto(`piece (id, queue_id, start, bytes)`, b.pieces)
	}
	copyInto(`pending (id, queue_id, since, key, size, meta_size, order_rule)`, b.pending)
	if slices.ContainsFunc(b.rows, func(a *Arrival) bool { return a.SourceID != "" || a.DedupKey != "" }) {
		copyInto(`arrival (message_id, queue_id, source, source_id, expires_at, orphan)`, b.arrivals)
	}
	if slices.ContainsFunc(b.rows, func(a *Arrival) bool { return len(a.Fields) > 0 }) {
		copyInto(`field (message_id, queue_id, name, value)`, b.fields)
	}

	results, stream := conn.Exec(ctx, sql+`COMMIT`), newCopyStream(conn.Conn())
	for _, write := range writers {
		stream.begin()
		for i, a := range b.rows {
			write(stream, b.ids[i], a)
		}
		stream.end()
	}
	if stream.flush(); stream.err != nil {
		_ = conn.Conn().Close() // so that the server does not wait for the rest
		return errors.Join(results.Close(), stream.err)
	}
	return results.Close()
}

// row returns the stream's buffer with the start of a row of so many columns, of which the first two are the message and the queue.
func (b bulk) row(to *copyStream, columns byte, id int64) []byte {
	return appendInt32(appendInt64(append(to.buffer, 0, columns), id), b.queue)
}

func (b bulk) message(to *copyStream, id int64, a *Arrival) {
	out := appendTime(appendValue(b.row(to, 17, id), a.TraceID[:]), a.ReceivedAt)
	out = appendValue(appendValue(appendValue(out, a.Source), a.SourceID), a.Key)
	out = appendValue(appendValue(appendInt32(out, int32(len(a.Body))), encodeFields(a.Fields)), a.Meta)
	out = appendInt64(appendInt32(appendBool(out, a.Ahead), a.Hops), a.Parent)
	out = appendBool(appendInt32(appendInt32(out, int32(a.Rule)), a.Copies), a.Restricted)
	addWithPiece(to, out, a.Body)
}

func (b bulk) pieces(to *copyStream, id int64, a *Arrival) {
	for start := pieceSize; start < len(a.Body); start += pieceSize {
		addWithPiece(to, appendInt32(b.row(to, 4, id), int32(start)), a.Body[start:])
	}
}

// addWithPiece ends a row with the first piece of body.
func addWithPiece(to *copyStream, row, body []byte) {
	piece := body[:min(len(body), pieceSize)]
	to.add(binary.BigEndian.AppendUint32(row, uint32(len(piece))), piece)
}

func (b bulk) pending(to *copyStream, id int64, a *Arrival) {
	out := appendValue(appendTime(b.row(to, 7, id), a.ReceivedAt), a.Key)
	out = appendInt32(appendInt32(out, int32(len(a.Body))), int32(len(a.Meta)))
	to.add(appendInt32(out, int32(a.Rule)), nil)
}

func (b bulk) arrivals(to *copyStream, id int64, a *Arrival) {
	if a.SourceID != "" {
		to.add(appendBool(appendTime(appendValue(appendValue(b.row(to, 6, id), a.scope()), a.SourceID), a.RememberUntil), false), nil)
	}
	if a.DedupKey != "" {
		to.add(appendBool(appendTime(appendValue(appendValue(b.row(to, 6, id), dedupSource), a.DedupKey), a.DedupUntil), true), nil)
	}
}

func (b bulk) fields(to *copyStream, id int64, a *Arrival) {
	for name, value := range a.Fields {
		to.add(appendValue(appendValue(b.row(to, 4, id), name), value), nil)
	}
}
