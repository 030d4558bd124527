package repository_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, url string) *repository.DB {
	t.Helper()
	db, err := repository.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(db.Close)
	return db
}

func connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func exec(t testing.TB, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	must(t, err)
}

// claim registers a queue and takes it for a node.
func claim(t testing.TB, db *repository.DB, node string) (repository.Lease, *cluster.Session) {
	t.Helper()
	queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	session, err := cluster.Join(t.Context(), db, node)
	must(t, err)
	t.Cleanup(session.Close)
	return take(t, session, queue), session
}

// take sends a heartbeat and asks for the queue's lease. The lease has the epoch 0 if the queue has another owner.
func take(t testing.TB, session *cluster.Session, queue record.QueueID) repository.Lease {
	t.Helper()
	wanted := []record.QueueID{queue}
	_, err := session.Heartbeat(t.Context(), &cluster.Presence{Queues: wanted})
	must(t, err)
	leases, err := session.ExchangeLeases(t.Context(), wanted, nil)
	must(t, err)
	if len(leases) == 0 {
		return repository.Lease{Queue: queue}
	}
	return leases[0]
}

// store queues n messages, and returns a settlement for each that makes it processed.
func store(t testing.TB, db *repository.DB, queue record.QueueID, n int) (settlements []*messages.Settlement) {
	t.Helper()
	batch := make([]*record.Message, n)
	for i := range batch {
		batch[i] = &record.Message{
			ReceivedAt:  time.Now(),
			TraceID:     [16]byte([]byte(rand.Text())),
			Key:         fmt.Sprint(i),
			Fields:      map[string]string{"f": "v"},
			Meta:        "{}",
			Body:        []byte("x"),
			DedupKey:    rand.Text(),
			MaybeStored: true,
			Progress:    record.Progress{State: record.Queued},
		}
		if i%2 == 1 {
			batch[i].SourceID = rand.Text()
		}
	}
	in := &messages.Insert{Queue: queue, Messages: batch, Quota: record.Quota{Messages: 1e6}, ServerQuota: record.Quota{Bytes: 1e9}}
	must(t, messages.Store(t.Context(), db, in))
	for _, id := range in.Stored.IDs {
		settlements = append(settlements, &messages.Settlement{Ref: record.Ref{ID: id, Size: 1, Fresh: true},
			Progress: record.Progress{State: record.Processed}})
	}
	return settlements
}

func fold(t testing.TB, db *repository.DB) {
	t.Helper()
	_, err := messages.FoldCounts(t.Context(), db)
	must(t, err)
}

func wantCounts(t *testing.T, db *repository.DB, queue record.QueueID, want record.Counts) {
	t.Helper()
	statuses, err := search.QueueStatuses(t.Context(), db, []record.QueueID{queue})
	must(t, err)
	if statuses[queue].Counts != want {
		t.Fatalf("the counts are %+v, want %+v", statuses[queue].Counts, want)
	}
}
