package messages

import (
	"iter"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/internal/record"
)

// The server and the driver each copy a value several times, which is slow if it does not fit the processor's caches.
// So a large body is stored in pieces: the first in the table message, and the others in the table piece. A read takes
// a first piece of any size.

// pieceSize is the size of every piece but the last. It lets a row fit a buffer of 64 KB. [Load] does not look for
// pieces of a body up to this size, so raising it needs a migration.
const pieceSize = 60 << 10

// firstPiece returns the part of a body that the table message has. It is nil only for a nil body.
func firstPiece(body []byte) []byte { return body[:min(len(body), pieceSize)] }

// laterPieces yields the other pieces of a body, each with its start.
func laterPieces(body []byte) iter.Seq2[int32, []byte] {
	return func(yield func(int32, []byte) bool) {
		for start := pieceSize; start < len(body); start += pieceSize {
			if !yield(int32(start), firstPiece(body[start:])) {
				return
			}
		}
	}
}

// dropPiecesSQL deletes the pieces of some messages of the queue $1. An earlier CTE named message must give their ids.
const dropPiecesSQL = `
	DELETE FROM sluice.piece WHERE ctid = ANY (ARRAY(
		SELECT p.ctid FROM message m, LATERAL (SELECT ctid FROM sluice.piece WHERE queue_id = $1 AND id = m.id OFFSET 0) p))`

// addPiecesQuery adds the query that completes the large bodies among the loaded messages. If pieces are missing
// because a body has just been erased, it sets Body to nil, and [Load] leaves the message out.
func addPiecesQuery(batch *pgx.Batch, queue record.QueueID, refs []record.Ref, loaded map[int64]*record.Message) {
	var large []idVersion
	for _, ref := range refs {
		if ref.Size > pieceSize {
			large = append(large, idVersion{id: ref.ID})
		}
	}
	if large == nil {
		return
	}
	wanted := rangesOf(large)
	const sql = `SELECT id, start, bytes` + rangesHead + `sluice.piece WHERE` + rangesTail
	batch.Queue(sql, int32(queue), wanted.first, wanted.last).Query(func(rows pgx.Rows) error {
		missing := make(map[*record.Message]int, len(large))
		for _, message := range large {
			m := loaded[message.id]
			if n := int(m.Size) - len(m.Body); n > 0 && m.Body != nil {
				missing[m] = n
			}
		}
		var id int64
		var start int
		var piece pgtype.DriverBytes
		_, err := pgx.ForEachRow(rows, []any{&id, &start, &piece}, func() error {
			if m := loaded[id]; missing[m] > 0 {
				// Each body is allocated when its first piece arrives, so the server can go on reading meanwhile.
				m.Body = append(m.Body, make([]byte, int(m.Size)-len(m.Body))...)
				missing[m] -= copy(m.Body[start:], piece)
			}
			return nil
		})
		for m, n := range missing {
			if n > 0 {
				m.Body = nil
			}
		}
		return err
	})
}
