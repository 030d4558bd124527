package repository_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

// variedMessages returns messages whose bodies have special bytes, and range from empty to several chunks of COPY.
// Some of them have each optional part.
func variedMessages(n int) []*record.Message {
	all, at := make([]*record.Message, n), time.Date(2031, 5, 6, 7, 8, 9, 123456000, time.UTC)
	for i := range all {
		m := &record.Message{
			TraceID: [16]byte{1, byte(i)}, ReceivedAt: at, RememberUntil: at.Add(time.Hour), DedupUntil: at.Add(time.Minute),
			Sender: "in", Meta: "{}",
			RunsPreQueue: i%2 == 0, Hops: int32(i % 3), Parent: int64(i % 5), Body: bytes.Repeat([]byte{byte(i), 0, 0xff, '\\', '\n'}, i*i*i%20_000),
			Progress: record.Progress{State: record.Queued},
		}
		if i%4 > 0 {
			m.SourceID, m.Key = fmt.Sprint("é-", i), fmt.Sprint(i%7)
		}
		if i%3 == 0 {
			m.DedupKey, m.Fields = fmt.Sprint("d", i), map[string]string{"n": fmt.Sprint(i), "empty": ""}
		}
		all[i] = m
	}
	return all
}

func TestABulkInsertStoresTheSameRowsAsSingleInserts(t *testing.T) {
	t.Parallel()
	var dumps []string
	for _, size := range []int{1, 60} {
		url := pgtest.URL(t)
		db := open(t, url)
		queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
		must(t, err)
		for some := range slices.Chunk(variedMessages(60), size) {
			must(t, messages.Store(t.Context(), db, &messages.Insert{Queue: queue, Messages: some}))
		}
		counts, err := messages.ReadCounts(t.Context(), db, queue)
		must(t, err)
		dump := fmt.Sprint(counts)
		for _, table := range []string{"message", "piece", "arrival", "field"} {
			var digest string
			must(t, connect(t, url).QueryRow(t.Context(), `SELECT count(*) || ' ' || md5(string_agg(t::text, '' ORDER BY t::text))
				FROM sluice.`+table+` t`).Scan(&digest))
			dump += "\n" + table + " " + digest
		}
		dumps = append(dumps, dump)
	}
	if dumps[0] != dumps[1] {
		t.Errorf("one by one:\n%s\ntogether:\n%s", dumps[0], dumps[1])
	}
}

func TestABulkInsertIsAtomicAndSkipsDuplicates(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url+"&pool_max_conns=1"), connect(t, url)
	queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	all := slices.DeleteFunc(variedMessages(80), func(m *record.Message) bool { return m.SourceID == "" })
	for _, m := range all {
		m.DedupKey = ""
	}
	wantQueued := func(n int64) {
		t.Helper()
		var rows int64
		counts, err := messages.ReadCounts(t.Context(), db, queue)
		must(t, errors.Join(err, conn.QueryRow(t.Context(), `SELECT count(*) FROM sluice.message`).Scan(&rows)))
		if counts.Queued != n || rows != n {
			t.Fatalf("there are %d rows and m count of %d, want %d", rows, counts.Queued, n)
		}
	}

	err = messages.Store(t.Context(), db, &messages.Insert{Queue: queue, Messages: all, Quota: record.Quota{Messages: 59}})
	if !errors.As(err, new(repository.FullError)) {
		t.Errorf("past the quota the error is %v", err)
	}
	for _, table := range []string{"message", "field"} {
		exec(t, conn, `ALTER TABLE sluice.`+table+` ADD CONSTRAINT refuse CHECK (false)`)
		if err := messages.Store(t.Context(), db, &messages.Insert{Queue: queue, Messages: all}); err == nil {
			t.Errorf("the refusal by %s went unnoticed", table)
		}
		exec(t, conn, `ALTER TABLE sluice.`+table+` DROP CONSTRAINT refuse`)
	}
	wantQueued(0)

	first, second := &messages.Insert{Queue: queue, Messages: all[:40]}, &messages.Insert{Queue: queue, Messages: all[39:]}
	must(t, errors.Join(messages.Store(t.Context(), db, first), messages.Store(t.Context(), db, second)))
	wantQueued(60)
	if second.Stored.IsNew[0] || second.Stored.IDs[0] != first.Stored.IDs[39] || second.Stored.PreviousID != first.Stored.IDs[39] {
		t.Errorf("the first insert gave %+v, and the second %+v", first.Stored, second.Stored)
	}
}
