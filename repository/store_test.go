package repository_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

// variedArrivals has bodies of every byte, from empty to several chunks of COPY, and every optional part now and then.
func variedArrivals(n int) []*repository.Arrival {
	all, at := make([]*repository.Arrival, n), time.Date(2031, 5, 6, 7, 8, 9, 123456000, time.UTC)
	for i := range all {
		a := &repository.Arrival{
			TraceID: [16]byte{1, byte(i)}, ReceivedAt: at, RememberUntil: at.Add(time.Hour), DedupUntil: at.Add(time.Minute), Source: "in", Meta: "{}",
			Ahead: i%2 == 0, Hops: int32(i % 3), Parent: int64(i % 5), Body: bytes.Repeat([]byte{byte(i), 0, 0xff, '\\', '\n'}, i*i*i%20_000),
			Progress: repository.Progress{State: repository.Queued},
		}
		if i%4 > 0 {
			a.SourceID, a.Key = fmt.Sprint("é-", i), fmt.Sprint(i%7)
		}
		if i%3 == 0 {
			a.DedupKey, a.Fields = fmt.Sprint("d", i), map[string]string{"n": fmt.Sprint(i), "empty": ""}
		}
		all[i] = a
	}
	return all
}

func TestALargeIntakeIsStoredAsItsMessagesAreOneByOne(t *testing.T) {
	t.Parallel()
	var dumps []string
	for _, size := range []int{1, 60} {
		url := pgtest.URL(t)
		db := open(t, url)
		queue, err := db.Register(t.Context(), "c", "q")
		must(t, err)
		for some := range slices.Chunk(variedArrivals(60), size) {
			must(t, db.Store(t.Context(), &repository.Intake{Queue: queue, Arrivals: some}))
		}
		counts, err := db.Counts(t.Context(), queue)
		must(t, err)
		dump := fmt.Sprint(counts)
		exec(t, connect(t, url), `
			UPDATE sluice.message m SET body = body || rest FROM (SELECT id, string_agg(bytes, '' ORDER BY start) AS rest FROM sluice.piece GROUP BY id) p WHERE p.id = m.id`)
		for _, table := range []string{"message", "pending", "arrival", "field"} {
			var digest string
			must(t, connect(t, url).QueryRow(t.Context(), `SELECT count(*) || ' ' || md5(string_agg(t::text, '' ORDER BY t::text)) FROM sluice.`+table+` t`).Scan(&digest))
			dump += "\n" + table + " " + digest
		}
		dumps = append(dumps, dump)
	}
	if dumps[0] != dumps[1] {
		t.Errorf("one by one:\n%s\ntogether:\n%s", dumps[0], dumps[1])
	}
}

func TestALargeIntakeIsStoredWholeAndOnce(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url+"&pool_max_conns=1"), connect(t, url)
	queue, err := db.Register(t.Context(), "c", "q")
	must(t, err)
	all := slices.DeleteFunc(variedArrivals(80), func(a *repository.Arrival) bool { a.DedupKey = ""; return a.SourceID == "" })
	wantQueued := func(n int64) {
		t.Helper()
		var rows int64
		counts, err := db.Counts(t.Context(), queue)
		if must(t, errors.Join(err, conn.QueryRow(t.Context(), `SELECT count(*) FROM sluice.message`).Scan(&rows))); counts.Queued != n || rows != n {
			t.Fatalf("there are %d rows and a count of %d, want %d", rows, counts.Queued, n)
		}
	}

	if err := db.Store(t.Context(), &repository.Intake{Queue: queue, Arrivals: all, Quota: repository.Quota{Messages: 59}}); !errors.As(err, new(repository.FullError)) {
		t.Errorf("past the quota the error is %v", err)
	}
	for _, table := range []string{"message", "field"} {
		exec(t, conn, `ALTER TABLE sluice.`+table+` ADD CONSTRAINT refuse CHECK (false)`)
		if db.Store(t.Context(), &repository.Intake{Queue: queue, Arrivals: all}) == nil {
			t.Errorf("the refusal by %s went unnoticed", table)
		}
		exec(t, conn, `ALTER TABLE sluice.`+table+` DROP CONSTRAINT refuse`)
	}
	wantQueued(0)

	first, second := &repository.Intake{Queue: queue, Arrivals: all[:40]}, &repository.Intake{Queue: queue, Arrivals: all[39:]}
	must(t, errors.Join(db.Store(t.Context(), first), db.Store(t.Context(), second)))
	if wantQueued(60); second.Stored.Fresh[0] || second.Stored.IDs[0] != first.Stored.IDs[39] || second.Stored.Previous != first.Stored.IDs[39] {
		t.Errorf("the first intake gave %+v, and the second %+v", first.Stored, second.Stored)
	}
}
