package repository_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

const pieceSize = 60 << 10

// storeLarge queues bodies that end before, at and beyond the end of a piece.
// In doubt they go by INSERT, which keeps them whole.
func storeLarge(t *testing.T, db *repository.DB, queue repository.QueueID, inDoubt bool) (refs []repository.Ref, bodies map[int64][]byte) {
	in, random := &repository.Intake{Queue: queue}, rand.NewChaCha8([32]byte{7})
	for i, size := range []int{0, 5, pieceSize - 1, pieceSize, pieceSize + 1, 2 * pieceSize, 3*pieceSize + 77} {
		body := make([]byte, size)
		_, _ = random.Read(body) // it never fails
		in.Arrivals = append(in.Arrivals, &repository.Arrival{TraceID: [16]byte{byte(i)}, ReceivedAt: time.Now(), Meta: "{}", Body: body,
			InDoubt: inDoubt, Progress: repository.Progress{State: repository.Queued}})
	}
	must(t, db.Store(t.Context(), in))
	bodies = map[int64][]byte{}
	for i, id := range in.Stored.IDs {
		bodies[id] = in.Arrivals[i].Body
		refs = append(refs, repository.Ref{ID: id, Size: int32(len(bodies[id])), Untouched: i%2 == 0})
	}
	return refs, bodies
}

func settleAs(t *testing.T, db *repository.DB, lease repository.Lease, p repository.Progress, refs ...repository.Ref) {
	for _, ref := range refs {
		_, err := db.Settle(t.Context(), lease, []*repository.Settlement{{Ref: ref, Progress: p}})
		must(t, err)
	}
}

func firstStep(t *testing.T, db *repository.DB, queue repository.QueueID, request repository.Request) repository.Step {
	_, err := db.AddJob(t.Context(), queue, request, "")
	must(t, err)
	job, _, err := db.ClaimJob(t.Context(), time.Hour)
	must(t, err)
	step, err := db.NextStep(t.Context(), job)
	must(t, err)
	return step
}

func TestEveryReaderGetsALargeBodyWhole(t *testing.T) {
	t.Parallel()
	for _, inDoubt := range []bool{false, true} {
		ctx, url := t.Context(), pgtest.URL(t)
		db := open(t, url)
		lease, _ := claim(t, db, "a")
		refs, bodies := storeLarge(t, db, lease.Queue, inDoubt)
		var ids []int64
		read := map[string]int{}
		check := func(reader string, id int64, body []byte) {
			t.Helper()
			if read[reader]++; body == nil || !bytes.Equal(body, bodies[id]) {
				t.Errorf("in doubt %t: %s gave %d bytes that are not the body of %d bytes", inDoubt, reader, len(body), len(bodies[id]))
			}
		}

		loaded, err := db.Load(ctx, lease.Queue, refs)
		must(t, err)
		for id, w := range loaded {
			check("Load", id, w.Body)
		}
		for _, ref := range refs {
			ids = append(ids, ref.ID)
			body, err := db.Body(ctx, ref.ID, false, ref.Size+1)
			must(t, err)
			check("Body", ref.ID, body)
		}
		last := ids[len(ids)-1]
		for _, limit := range []int32{9, pieceSize, pieceSize + 1, 2*pieceSize + 9} {
			if start, err := db.Body(ctx, last, true, limit); err != nil || !bytes.Equal(start, bodies[last][:limit]) {
				t.Errorf("the first %d bytes came as %d: %v", limit, len(start), err)
			}
		}
		found, err := db.Scan(ctx, lease.Queue, repository.Scan{Limit: 10, Filter: repository.Filter{Contains: bodies[last][2*pieceSize-8:][:16]}})
		if must(t, err); len(found.Messages) != 1 || found.Messages[0].ID != last {
			t.Errorf("a search across two pieces found %+v", found.Messages)
		}
		contents, err := db.Contents(ctx, lease.Queue, ids)
		must(t, err)
		for id, c := range contents {
			check("Contents", id, c.Body)
		}

		settleAs(t, db, lease, repository.Progress{State: repository.Errored}, refs...)
		_, originals, err := db.Originals(ctx, firstStep(t, db, lease.Queue, repository.Request{Action: repository.Copy, IDs: ids}))
		must(t, err)
		for _, o := range originals {
			check("Originals", o.ID, o.Body)
		}
		_, movers, err := db.Movers(ctx, firstStep(t, db, lease.Queue, repository.Request{Action: repository.Move, IDs: ids}))
		must(t, err)
		for _, m := range movers {
			check("Movers", m.ID, m.Body)
		}
		reader, err := repository.OpenReader(ctx, url)
		must(t, err)
		t.Cleanup(reader.Close)
		stretches, err := reader.Stretches(ctx, "c", repository.Filter{})
		must(t, err)
		wholes, err := reader.Next(ctx, &stretches[0], repository.Filter{})
		must(t, err)
		for _, m := range wholes {
			check("Reader", m.ID, m.Received.Body)
		}
		if got := fmt.Sprint(read); got != "map[Body:7 Contents:7 Load:7 Movers:7 Originals:7 Reader:7]" {
			t.Errorf("the bodies read were %s", got)
		}
	}
}

func TestNoPieceOutlastsItsBody(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	refs, _ := storeLarge(t, db, lease.Queue, false)
	wantPieces := func(want int) {
		t.Helper()
		var got int
		if must(t, conn.QueryRow(ctx, `SELECT count(*) FROM sluice.piece`).Scan(&got)); got != want {
			t.Fatalf("%d pieces are stored, want %d", got, want)
		}
	}
	wantPieces(5)
	settleAs(t, db, lease, repository.Progress{State: repository.Processed, Erases: true}, refs[4])
	wantPieces(4)
	settleAs(t, db, lease, repository.Progress{State: repository.Errored}, refs[5:]...)
	_, err := db.TakeStep(ctx, firstStep(t, db, lease.Queue, repository.Request{Action: repository.Shelve, Erases: true, IDs: []int64{refs[5].ID}}), record.WithoutQuotes)
	must(t, err)
	wantPieces(3)
	_, _, err = db.PurgeStep(ctx, lease.Queue, repository.Errored, time.Now().Add(time.Hour), 0)
	must(t, err)
	wantPieces(0)
}

func TestNoBodyIsLoadedWithoutAllOfItsPieces(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	refs, _ := storeLarge(t, db, lease.Queue, false)
	// As when they are erased between the reads of their first pieces and of the others.
	exec(t, connect(t, url), fmt.Sprint(`DELETE FROM sluice.piece WHERE start = `, pieceSize))
	if loaded, err := db.Load(t.Context(), lease.Queue, refs[4:]); err != nil || len(loaded) > 0 {
		t.Fatalf("%d messages were loaded: %v", len(loaded), err)
	}
}

func TestTheTablesSizesCountThePieces(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	storeLarge(t, db, lease.Queue, false)
	tables, err := db.Tables(t.Context())
	must(t, err)
	i := slices.IndexFunc(tables, func(table repository.Table) bool { return table.Name == "piece" })
	if i < 0 || tables[i].Bytes < 3*pieceSize {
		t.Errorf("the tables are %+v", tables)
	}
}
