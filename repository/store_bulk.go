package repository

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5"
)

// bulkBytes is the size from which COPY saves more than its two further round trips cost.
const bulkBytes = 128 << 10

func isBulk(in *Intake) bool {
	size := 0
	for _, a := range in.Arrivals {
		size += len(a.Body) + 200
	}
	return size >= bulkBytes
}

// storeBulk streams the messages in by COPY, after the statement that gives
// them their ids. The server then works while the rest is on its way, and
// neither side holds a second copy of all the bodies.
func (db *DB) storeBulk(ctx context.Context, in *Intake) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	conn, err := db.work.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in its transaction

	var batch pgx.Batch
	batch.Queue(`BEGIN`)
	queueLocks(&batch, []*Intake{in})
	s := db.beginStore(&batch, in)
	s.send(&batch, false)
	if err = conn.SendBatch(ctx, &batch).Close(); err != nil {
		_, _ = conn.Exec(ctx, `ROLLBACK`) // so that a refusal does not cost the connection
		return err
	}
	rows := &copyStream{in: in, pending: []byte("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00")}
	_, err = conn.Conn().PgConn().CopyFrom(ctx, rows, `COPY sluice.message `+messageColumns+` FROM STDIN (FORMAT binary); COMMIT`)
	return err
}

// A copyStream is an intake's fresh messages in the binary format of COPY.
type copyStream struct {
	in   *Intake
	next int
	// pending, body and tail are what is still to be read of the present row, in that order.
	pending, body, tail []byte
	buffer              []byte
}

func (c *copyStream) Read(into []byte) (n int, err error) {
	for n < len(into) {
		for _, part := range [...]*[]byte{&c.pending, &c.body, &c.tail} {
			copied := copy(into[n:], *part)
			n, *part = n+copied, (*part)[copied:]
		}
		if n < len(into) && !c.advance() {
			return n, io.EOF
		}
	}
	return n, nil
}

// advance readies the next row, in the order of [messageColumns].
func (c *copyStream) advance() bool {
	stored := &c.in.Stored
	for c.next < len(stored.Fresh) && !stored.Fresh[c.next] {
		c.next++
	}
	if c.next == len(stored.Fresh) {
		return false
	}
	a, row := c.in.Arrivals[c.next], append(c.buffer[:0], 0, 14)
	row = appendInt32(appendInt64(row, stored.IDs[c.next]), int32(c.in.Queue))
	row = appendTime(appendValue(row, a.TraceID[:]), a.ReceivedAt)
	row = appendValue(appendValue(appendValue(row, a.Source), a.SourceID), a.Key)
	row = appendValue(appendValue(appendInt32(row, int32(len(a.Body))), encodeFields(a.Fields)), a.Meta)
	length := int32(-1)
	if c.body = a.keptBody(); c.body != nil {
		length = int32(len(c.body))
	}
	row = binary.BigEndian.AppendUint32(row, uint32(length))
	head := len(row)
	row = appendInt64(appendInt32(appendBool(row, a.Ahead), a.Hops), a.Parent)
	c.buffer, c.pending, c.tail = row, row[:head], row[head:]
	c.next++
	return true
}
