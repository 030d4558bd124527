package messages

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// bulkBytes is the size of insert from which COPY is faster than INSERT, despite its extra round trip.
const bulkBytes = 128 << 10

// rowOverhead is about how many bytes a message adds to an insert besides its body.
const rowOverhead = 500

// isBulk reports whether to store an insert with COPY. It must be large, and all of its messages must be on their
// first commit and wait as they were received.
func isBulk(in *Insert) bool {
	size := 0
	for _, m := range in.Messages {
		if !m.Untouched() || m.MaybeStored {
			return false
		}
		size += len(m.Body) + rowOverhead
	}
	return size >= bulkBytes
}

// reserveSQL reserves $3 new ids for the queue $1, and counts that many messages of $5 bytes
// in all as queued. If the queue may know one of the source ids $4, it changes nothing and gives null for the ids. The
// other columns, and $2, are those of [insertResultSQL].
var reserveSQL = `
	WITH tally AS (` +
	fragment.TallySQL(`SELECT '', 'queued', $3::int, $5::bigint WHERE NOT `+anyKnownSQL("unnest($4::text[])"), fragment.ByAttempt) + `
		RETURNING queued)
	SELECT (SELECT ARRAY(SELECT nextval('sluice.message_id') FROM generate_series(1, queued)) FROM tally), ` + insertResultSQL + `
	FROM sluice.queue q WHERE q.id = $1`

// storeBulk is [Store] with COPY. COPY fills a page at a time, where INSERT writes single rows, and neither side needs
// a second copy of all bodies in memory. The first round trip locks, checks and reserves ids. The second sends the
// rows and commits.
func storeBulk(ctx context.Context, db *repository.DB, in *Insert) error {
	conn, err := db.Work.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // this closes the connection if its transaction is still open

	rows, positions := distinct(in.Messages)
	var size int64
	for _, m := range rows {
		size += int64(len(m.Body))
	}
	var reserve pgx.Batch
	var ids []int64
	reserve.Queue(`BEGIN`)
	AddLocks(&reserve, []*Insert{in})
	addChecks(&reserve, in, rows)
	sourceIDs := pg.Column(rows, func(m *record.Message) string { return m.SourceID })
	reserve.Queue(reserveSQL, int32(in.Queue), db.NodeID, len(rows), sourceIDs, size).
		QueryRow(func(row pgx.Row) error { return row.Scan(&ids, &in.Stored.PreviousID, &in.Stored.Revision, nil) })
	if err := conn.SendBatch(ctx, &reserve).Close(); err != nil {
		_, _ = conn.Exec(ctx, `ROLLBACK`) // so that the connection can be used again
		return err
	}
	if ids == nil {
		// Some of the messages may be duplicates, and only INSERT can skip those.
		var store pgx.Batch
		// A short statement first stops the server's idle timer while the bodies are uploaded.
		store.Queue(`SELECT`)
		AddInsert(db, &store, in)
		store.Queue(`COMMIT`)
		repository.AddArgumentReset(&store)
		return conn.SendBatch(ctx, &store).Close()
	}
	if sql, args := splitsStatement(in.Queue, rows, ids); sql != "" {
		if _, err := conn.Exec(ctx, sql, args...); err != nil {
			return err
		}
	}
	in.setResult(rows, positions, ids)
	bulk := bulkInsert{queue: int32(in.Queue), rows: rows, ids: ids, traceRanges: traceRanges(rows)}
	return bulk.commit(ctx, conn.Conn().PgConn())
}

// A bulkInsert is new messages and the ids that are reserved for them.
type bulkInsert struct {
	queue int32
	rows  []*record.Message
	ids   []int64
	// traceRanges is the result of [traceRanges].
	traceRanges []int
}

// A rowWriter writes the rows of the message with an index for one table.
type rowWriter func(to *pg.CopyStream, i int)

// commit sends a COPY for each table that gets rows, and then COMMIT, all in one round trip. After an error the server
// skips the later statements and discards their data.
func (b bulkInsert) commit(ctx context.Context, conn *pgconn.PgConn) error {
	var sql string
	var writers []rowWriter
	copyInto := func(table string, write rowWriter) {
		sql += `COPY sluice.` + table + ` FROM STDIN (FORMAT binary); `
		writers = append(writers, write)
	}
	copyInto(`message (id, queue_id, trace_id, received_at, source, source_id, key, size, fields, meta,
		ahead, hops, parent_id, order_rule, copies, restricted, in_trace_range, origin, remember_until, body)`, b.writeMessage)
	if slices.ContainsFunc(b.rows, func(m *record.Message) bool { return len(m.Body) > pieceSize }) {
		copyInto(`piece (id, queue_id, start, bytes)`, b.writePieces)
	}
	if slices.Max(b.traceRanges) > 0 {
		copyInto(`trace_range (first_id, queue_id, last_id, trace_time)`, b.writeTraceRange)
	}
	if slices.ContainsFunc(b.rows, func(m *record.Message) bool { return m.DedupKey != "" }) {
		copyInto(`arrival (message_id, queue_id, source, source_id, expires_at)`, b.writeDedupKey)
	}
	if slices.ContainsFunc(b.rows, func(m *record.Message) bool { return len(m.Fields) > 0 }) {
		copyInto(`field (message_id, queue_id, name, value)`, b.writeFields)
	}

	results := conn.Exec(ctx, sql+`COMMIT`)
	stream := pg.NewCopyStream(conn.Conn())
	for _, write := range writers {
		stream.Begin()
		for i := range b.rows {
			write(stream, i)
		}
		stream.End()
	}
	stream.Flush()
	if stream.Err != nil {
		_ = conn.Conn().Close() // so that the server does not wait for the rest
		return errors.Join(results.Close(), stream.Err)
	}
	return results.Close()
}

// beginRow returns the stream's buffer with the start of a new row: its number of
// columns, and then the first two of them, which are the message's id and the queue's.
func (b bulkInsert) beginRow(to *pg.CopyStream, columns byte, i int) []byte {
	row := to.Buffer
	row = append(row, 0, columns)
	row = pg.AppendInt64(row, b.ids[i])
	return pg.AppendInt32(row, b.queue)
}

func (b bulkInsert) writeMessage(to *pg.CopyStream, i int) {
	m := b.rows[i]
	row := b.beginRow(to, 20, i)
	row = pg.AppendValue(row, m.TraceID[:])
	row = pg.AppendTime(row, m.ReceivedAt)
	row = pg.AppendValue(row, string(m.Sender))
	row = pg.AppendValue(row, m.SourceID)
	row = pg.AppendValue(row, m.Key)
	row = pg.AppendInt32(row, int32(len(m.Body)))
	row = pg.AppendValue(row, encodeFields(m.Fields))
	row = pg.AppendValue(row, m.Meta)
	row = pg.AppendBool(row, m.RunsPreQueue)
	row = pg.AppendInt32OrNull(row, m.Hops)
	row = pg.AppendInt64(row, m.Parent)
	row = pg.AppendInt32(row, int32(m.OrderRule))
	row = pg.AppendInt32OrNull(row, m.LoopFanOut)
	row = pg.AppendBool(row, m.Restricted)
	row = pg.AppendBool(row, b.traceRanges[i] > 0)
	if m.Origin.Name == "" {
		row = pg.AppendNull(row)
	} else {
		row = pg.AppendValue(row, m.Origin.Name)
	}
	row = pg.AppendTime(row, m.RememberUntil)
	endRowWithPiece(to, row, firstPiece(m.Body))
}

func (b bulkInsert) writePieces(to *pg.CopyStream, i int) {
	m := b.rows[i]
	for start, piece := range laterPieces(m.Body) {
		row := b.beginRow(to, 4, i)
		row = pg.AppendInt32(row, start)
		endRowWithPiece(to, row, piece)
	}
}

// endRowWithPiece ends a row with a piece of a body.
func endRowWithPiece(to *pg.CopyStream, row, piece []byte) {
	row = binary.BigEndian.AppendUint32(row, uint32(len(piece)))
	to.Add(row, piece)
}

// writeTraceRange writes a row if the message is the first of a range.
func (b bulkInsert) writeTraceRange(to *pg.CopyStream, i int) {
	n := b.traceRanges[i]
	if n == 0 || (i > 0 && b.traceRanges[i-1] > 1) {
		return
	}
	row := b.beginRow(to, 4, i)
	row = pg.AppendInt64(row, b.ids[i+n-1])
	row = pg.AppendInt64(row, traceTime(b.rows[i]))
	to.Add(row, nil)
}

func (b bulkInsert) writeDedupKey(to *pg.CopyStream, i int) {
	m := b.rows[i]
	if m.DedupKey == "" {
		return
	}
	row := b.beginRow(to, 5, i)
	row = pg.AppendValue(row, DedupSource)
	row = pg.AppendValue(row, m.DedupKey)
	row = pg.AppendTime(row, m.DedupUntil)
	to.Add(row, nil)
}

func (b bulkInsert) writeFields(to *pg.CopyStream, i int) {
	m := b.rows[i]
	for name, value := range m.Fields {
		row := b.beginRow(to, 4, i)
		row = pg.AppendValue(row, name)
		row = pg.AppendValue(row, value)
		to.Add(row, nil)
	}
}
