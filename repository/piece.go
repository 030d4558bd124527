package repository

import (
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// The server and the driver copy a value whole several times, into fresh
// memory and past the processor's caches. So COPY stores a large body in
// pieces: the first in message, and the others in piece. INSERT, which holds
// all of its values at once anyway, stores it whole.

// pieceSize is the size of each piece but the last, and lets a row fit a buffer of 64 KB.
// [DB.Load] looks for no pieces of a smaller body, so raising it takes a migration.
const pieceSize = 60 << 10

// bodySQL is the whole body of the message m, or null if that is erased.
const bodySQL = bodyHead + bodyTail

// bodyStartSQL is [bodySQL] for a caller who needs only the first $3 bytes.
const bodyStartSQL = bodyHead + ` AND start < $3` + bodyTail

const (
	bodyHead = `CASE WHEN octet_length(m.body) < m.size THEN m.body || (
		SELECT coalesce(string_agg(bytes, '' ORDER BY start), '') FROM sluice.piece WHERE queue_id = m.queue_id AND id = m.id`
	bodyTail = `) ELSE m.body END`
)

// dropPiecesSQL deletes the pieces of those messages of the queue $1 that are in the table named message.
const dropPiecesSQL = `
	DELETE FROM sluice.piece WHERE ctid = ANY (ARRAY(
		SELECT p.ctid FROM message m, LATERAL (SELECT ctid FROM sluice.piece WHERE queue_id = $1 AND id = m.id OFFSET 0) p))`

// queuePieces completes the bodies of the loaded messages. One that has been erased meanwhile counts as not queued.
func queuePieces(batch *pgx.Batch, queue QueueID, refs []Ref, loaded map[int64]*Work) {
	var large []turnOf
	for _, ref := range refs {
		if ref.Size > pieceSize {
			large = append(large, turnOf{id: ref.ID})
		}
	}
	if large == nil {
		return
	}
	wanted := runsOf(large)
	batch.Queue(`SELECT id, start, bytes`+inRuns+`sluice.piece WHERE`+ofRun, int32(queue), wanted.first, wanted.last).Query(func(rows pgx.Rows) error {
		lacking := make(map[*Work]int, len(large))
		for _, message := range large {
			w := loaded[message.id]
			if n := int(w.Ref.Size) - len(w.Body); n > 0 && w.Body != nil {
				lacking[w] = n
			}
		}
		var id int64
		var start int
		var piece pgtype.DriverBytes
		_, err := pgx.ForEachRow(rows, []any{&id, &start, &piece}, func() error {
			if w := loaded[id]; lacking[w] > 0 {
				// Room is made for one body at a time, while the server goes on reading.
				w.Body = append(w.Body, make([]byte, int(w.Ref.Size)-len(w.Body))...)
				lacking[w] -= copy(w.Body[start:], piece)
			}
			return nil
		})
		for w, n := range lacking {
			if n > 0 {
				w.Body, w.State = nil, ""
			}
		}
		return err
	})
}
