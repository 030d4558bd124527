package repository_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

const shortWorkTimeout = 2 * time.Second

func openWithShortTimeout(t *testing.T, url string) (*repository.DB, record.QueueID) {
	t.Helper()
	db := open(t, url)
	queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	must(t, messages.CountReturned(t.Context(), db, queue))
	_, err = db.ShareConnections(t.Context())
	must(t, err)
	db.SetWorkTimeout(shortWorkTimeout)
	return db, queue
}

func TestACommitMayTakeLongWhileTheServerWorksOnIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a commit that takes seconds")
	}
	t.Parallel()
	url := pgtest.URL(t)
	db, queue := openWithShortTimeout(t, url)
	exec(t, connect(t, url), `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(3.5); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON sluice.message EXECUTE FUNCTION slow()`)
	store(t, db, queue, 2)
	wantCounts(t, db, queue, record.Counts{Queued: 2, Bytes: 2, Returned: 1})
	if db.Blocked() {
		t.Error("slow work counts as blocked")
	}
}

func TestWorkThatWaitsForALockFailsAndNamesItsHolder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the work timeout")
	}
	t.Parallel()
	url := pgtest.URL(t)
	db, queue := openWithShortTimeout(t, url)
	holder := connect(t, url)
	exec(t, holder, `BEGIN; LOCK sluice.tally`)
	err := messages.CountReturned(t.Context(), db, queue)
	want := fmt.Sprint("waited 2s for a lock, behind the PostgreSQL process ", holder.PgConn().PID())
	if err == nil || repository.Cause(err) != want || !db.Blocked() {
		t.Fatalf("blocked is %t, and the error is %v", db.Blocked(), err)
	}
	exec(t, holder, `COMMIT`)
	must(t, messages.CountReturned(t.Context(), db, queue))
}

func TestWorkOnASilentServerFails(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the work timeout")
	}
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	db, queue := openWithShortTimeout(t, proxy.URL)
	must(t, messages.CountReturned(t.Context(), db, queue))
	proxy.Silence()
	err := messages.CountReturned(t.Context(), db, queue)
	if err == nil || !strings.Contains(repository.Cause(err), "the server was silent for 2s") {
		t.Fatalf("the error is %v", err)
	}
}
