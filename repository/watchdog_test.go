package repository_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

const shortWorkTimeout = 2 * time.Second

func openImpatient(t *testing.T, url string) (*repository.DB, repository.QueueID) {
	t.Helper()
	db := open(t, url)
	queue, err := db.Register(t.Context(), "c", "q")
	must(t, err)
	must(t, db.CountReturn(t.Context(), queue))
	_, err = db.ShareConnections(t.Context())
	must(t, err)
	db.SetWorkTimeout(shortWorkTimeout)
	return db, queue
}

func TestACommitMayTakeLongWhileTheServerWorksOnIt(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, queue := openImpatient(t, url)
	exec(t, connect(t, url), `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(3.5); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON sluice.message EXECUTE FUNCTION slow()`)
	store(t, db, queue, 2)
	wantCounts(t, db, queue, repository.Counts{Queued: 2, Bytes: 2, Returned: 1})
	if db.Blocked() {
		t.Error("slow work counts as blocked")
	}
}

func TestWorkThatWaitsForALockFailsAndNamesItsHolder(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, queue := openImpatient(t, url)
	holder := connect(t, url)
	exec(t, holder, `BEGIN; LOCK sluice.tally`)
	err := db.CountReturn(t.Context(), queue)
	want := fmt.Sprint("waited 2s for a lock, behind the PostgreSQL process ", holder.PgConn().PID())
	if err == nil || repository.Cause(err) != want || !db.Blocked() {
		t.Fatalf("blocked is %t, and the error is %v", db.Blocked(), err)
	}
	exec(t, holder, `COMMIT`)
	must(t, db.CountReturn(t.Context(), queue))
}

func TestWorkOnASilentServerFails(t *testing.T) {
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	db, queue := openImpatient(t, proxy.URL)
	must(t, db.CountReturn(t.Context(), queue))
	proxy.Silence()
	err := db.CountReturn(t.Context(), queue)
	if err == nil || !strings.Contains(repository.Cause(err), "the server was silent for 2s") {
		t.Fatalf("the error is %v", err)
	}
}
