package repository_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/internal/proptest"
	"github.com/sluice-engine/sluice/repository"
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
func claim(t testing.TB, db *repository.DB, node string) (repository.Lease, *repository.Session) {
	t.Helper()
	queue, err := db.Register(t.Context(), "c", "q")
	must(t, err)
	session, err := db.Join(t.Context(), node)
	must(t, err)
	t.Cleanup(session.Close)
	return take(t, session, queue), session
}

// take returns a lease with the epoch 0 if the queue has another owner.
func take(t testing.TB, session *repository.Session, queue repository.QueueID) repository.Lease {
	t.Helper()
	wanted := []repository.QueueID{queue}
	_, err := session.Beat(t.Context(), &repository.Presence{Queues: wanted})
	must(t, err)
	leases, err := session.Trade(t.Context(), wanted, nil)
	if must(t, err); len(leases) == 0 {
		return repository.Lease{Queue: queue}
	}
	return leases[0]
}

// store queues n messages, and returns a settlement for each that makes it processed.
func store(t testing.TB, db *repository.DB, queue repository.QueueID, n int) (settlements []*repository.Settlement) {
	t.Helper()
	arrivals := make([]*repository.Arrival, n)
	for i := range arrivals {
		arrivals[i] = &repository.Arrival{ReceivedAt: time.Now(), Key: fmt.Sprint(i), Meta: "{}", Body: []byte("x"),
			SourceID: []string{"", rand.Text()}[i%2], InDoubt: true, DedupKey: rand.Text(), TraceID: [16]byte([]byte(rand.Text())), Fields: map[string]string{"f": "v"},
			Progress: repository.Progress{State: repository.Queued}}
	}
	in := &repository.Intake{Queue: queue, Arrivals: arrivals, Quota: repository.Quota{Messages: 1e6}, ServerQuota: repository.Quota{Bytes: 1e9}}
	must(t, db.Store(t.Context(), in))
	for _, id := range in.Stored.IDs {
		settlements = append(settlements, &repository.Settlement{Ref: repository.Ref{ID: id, Size: 1}, Progress: repository.Progress{State: repository.Processed}})
	}
	return settlements
}

func wantCounts(t *testing.T, db *repository.DB, queue repository.QueueID, want repository.Counts) {
	t.Helper()
	statuses, err := db.Statuses(t.Context(), []repository.QueueID{queue})
	if must(t, err); statuses[queue].Counts != want {
		t.Fatalf("the counts are %+v, want %+v", statuses[queue].Counts, want)
	}
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	ids := make([]repository.QueueID, 4)
	var nodes sync.WaitGroup
	for i := range ids {
		nodes.Go(func() {
			db, err := repository.Open(t.Context(), url)
			if err == nil {
				defer db.Close()
				ids[i], err = db.Register(t.Context(), "c", "q")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	for _, id := range ids {
		if id == 0 || id != ids[0] {
			t.Fatalf("the nodes know the queue as %v", ids)
		}
	}
}

func TestOwningTheSchemaIsEnough(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	exec(t, connect(t, url), `CREATE ROLE tenant LOGIN; CREATE SCHEMA sluice AUTHORIZATION tenant`)
	url = strings.Replace(url, "user=postgres", "user=tenant", 1)
	var user string
	if must(t, connect(t, url).QueryRow(t.Context(), `SELECT current_user`).Scan(&user)); user != "tenant" {
		t.Fatalf("connected as %s", user)
	}
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	_, err := db.Settle(t.Context(), lease, store(t, db, lease.Queue, 2))
	must(t, err)
	wantCounts(t, db, lease.Queue, repository.Counts{Processed: 2})
}

func TestALabelIsShortValidTextThatKeepsValuesApart(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		value := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "piece")), rapid.IntRange(1, 100).Draw(t, "times"))
		label := repository.Label(value)
		if len(label) > 256 || !utf8.ValidString(label) || strings.Contains(label, "\x00") {
			t.Fatalf("the label is %q", label)
		}
		if repository.Label(label) != label || repository.Label(value+"\xff") == label {
			t.Fatalf("the label %q changes, or is shared", label)
		}
	})
}
