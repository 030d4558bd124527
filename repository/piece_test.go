package repository_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/jobs"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/monitor"
	"github.com/sluice-engine/sluice/repository/search"
)

const pieceSize = 60 << 10

// storeLarge queues bodies that end before, at and after the end of a piece. With maybeStored they are stored by
// INSERT, and not by COPY.
func storeLarge(t *testing.T, db *repository.DB, queue record.QueueID, maybeStored bool) (refs []record.Ref, bodies map[int64][]byte) {
	in, random := &messages.Insert{Queue: queue}, rand.NewChaCha8([32]byte{7})
	for i, size := range []int{0, 5, pieceSize - 1, pieceSize, pieceSize + 1, 2 * pieceSize, 3*pieceSize + 77} {
		body := make([]byte, size)
		_, _ = random.Read(body) // it never fails
		in.Messages = append(in.Messages, &record.Message{TraceID: [16]byte{byte(i)}, ReceivedAt: time.Now(), Meta: "{}", Body: body,
			MaybeStored: maybeStored, Progress: record.Progress{State: record.Queued}})
	}
	must(t, messages.Store(t.Context(), db, in))
	bodies = map[int64][]byte{}
	for i, id := range in.Stored.IDs {
		bodies[id] = in.Messages[i].Body
		refs = append(refs, record.Ref{ID: id, Size: int32(len(bodies[id])), Fresh: i%2 == 0})
	}
	return refs, bodies
}

func settleAs(t *testing.T, db *repository.DB, lease repository.Lease, p record.Progress, refs ...record.Ref) {
	for _, ref := range refs {
		_, err := new(messages.Settler).Settle(t.Context(), db, lease, []*messages.Settlement{{Ref: ref, Progress: p}})
		must(t, err)
	}
}

func firstStep(t *testing.T, db *repository.DB, queue record.QueueID, request record.JobRequest) jobs.Step {
	_, err := jobs.Create(t.Context(), db, queue, request, "")
	must(t, err)
	job, _, err := jobs.Claim(t.Context(), db, time.Hour)
	must(t, err)
	step, err := jobs.NextStep(t.Context(), db, job)
	must(t, err)
	return step
}

func TestEveryReaderGetsALargeBodyWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	for _, maybeStored := range []bool{false, true} {
		ctx, url := t.Context(), pgtest.URL(t)
		db := open(t, url)
		lease, _ := claim(t, db, "a")
		refs, bodies := storeLarge(t, db, lease.Queue, maybeStored)
		var ids []int64
		read := map[string]int{}
		check := func(reader string, id int64, body []byte) {
			t.Helper()
			read[reader]++
			if body == nil || !bytes.Equal(body, bodies[id]) {
				t.Errorf("MaybeStored %t: %s gave %d bytes that are not the body of %d bytes", maybeStored, reader, len(body),
					len(bodies[id]))
			}
		}

		loaded, err := messages.Load(ctx, db, lease.Queue, refs)
		must(t, err)
		for id, m := range loaded {
			check("Load", id, m.Body)
		}
		for _, ref := range refs {
			ids = append(ids, ref.ID)
			body, err := search.Body(ctx, db, ref.ID, false, ref.Size+1)
			must(t, err)
			check("Body", ref.ID, body)
		}
		last := ids[len(ids)-1]
		for _, limit := range []int32{9, pieceSize, pieceSize + 1, 2*pieceSize + 9} {
			start, err := search.Body(ctx, db, last, true, limit)
			if err != nil || !bytes.Equal(start, bodies[last][:limit]) {
				t.Errorf("the first %d bytes came as %d: %v", limit, len(start), err)
			}
		}
		found, err := search.ScanQueue(ctx, db, lease.Queue,
			search.Scan{Limit: 10, Filter: record.Filter{Contains: bodies[last][2*pieceSize-8:][:16]}})
		must(t, err)
		if len(found.Messages) != 1 || found.Messages[0].ID != last {
			t.Errorf("a search across two pieces found %+v", found.Messages)
		}
		contents, err := search.Contents(ctx, db, lease.Queue, ids)
		must(t, err)
		for id, c := range contents {
			check("Contents", id, c.Body)
		}

		settleAs(t, db, lease, record.Progress{State: record.Errored}, refs...)
		_, originals, err := jobs.ReadForCopy(ctx, db, firstStep(t, db, lease.Queue, record.JobRequest{Action: record.Copy, IDs: ids}))
		must(t, err)
		for _, o := range originals {
			check("ReadForCopy", o.ID, o.Body)
		}
		_, movable, err := jobs.ReadForMove(ctx, db, firstStep(t, db, lease.Queue, record.JobRequest{Action: record.Move, IDs: ids}))
		must(t, err)
		for _, m := range movable {
			check("ReadForMove", m.ID, m.Body)
		}
		reader, err := repository.OpenReader(ctx, url)
		must(t, err)
		t.Cleanup(reader.Close)
		ranges, err := search.IDRanges(ctx, reader, "c", record.Filter{})
		must(t, err)
		replayed, err := search.ReadNext(ctx, reader, &ranges[0], record.Filter{})
		must(t, err)
		for _, m := range replayed {
			check("ReadNext", m.ID, m.Body)
		}
		if got := fmt.Sprint(read); got != "map[Body:7 Contents:7 Load:7 ReadForCopy:7 ReadForMove:7 ReadNext:7]" {
			t.Errorf("the bodies read were %s", got)
		}
	}
}

func TestPiecesAreDeletedWithTheirBody(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	ctx, url := t.Context(), pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	refs, _ := storeLarge(t, db, lease.Queue, false)
	wantPieces := func(want int) {
		t.Helper()
		var got int
		must(t, conn.QueryRow(ctx, `SELECT count(*) FROM sluice.piece`).Scan(&got))
		if got != want {
			t.Fatalf("%d pieces are stored, want %d", got, want)
		}
	}
	wantPieces(5)
	settleAs(t, db, lease, record.Progress{State: record.Processed, ErasesBody: true}, refs[4])
	wantPieces(4)
	settleAs(t, db, lease, record.Progress{State: record.Errored}, refs[5:]...)
	_, err := jobs.RunStep(ctx, db, firstStep(t, db, lease.Queue,
		record.JobRequest{Action: record.Shelve, Erases: true, IDs: []int64{refs[5].ID}}))
	must(t, err)
	wantPieces(3)
	_, _, err = new(messages.Purger).Step(ctx, db, lease.Queue, record.Errored, time.Now().Add(time.Hour), 0)
	must(t, err)
	wantPieces(0)
}

func TestNoBodyIsLoadedWithoutAllOfItsPieces(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	refs, _ := storeLarge(t, db, lease.Queue, false)
	// This simulates bodies that are erased between the read of their first pieces and the read of the others.
	exec(t, connect(t, url), fmt.Sprint(`DELETE FROM sluice.piece WHERE start = `, pieceSize))
	if loaded, err := messages.Load(t.Context(), db, lease.Queue, refs[4:]); err != nil || len(loaded) > 0 {
		t.Fatalf("%d messages were loaded: %v", len(loaded), err)
	}
}

func TestTableSizesIncludeThePieces(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	storeLarge(t, db, lease.Queue, false)
	tables, err := monitor.Tables(t.Context(), db)
	must(t, err)
	i := slices.IndexFunc(tables, func(table telemetry.Table) bool { return table.Name == "piece" })
	if i < 0 || tables[i].Bytes < 3*pieceSize {
		t.Errorf("the tables are %+v", tables)
	}
}
