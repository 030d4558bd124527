package repository_test

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestSourceIDsAreRememberedForEachOrigin(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	none, live, dead := repository.Origin{}, repository.Origin{Name: "live"}, repository.Origin{Name: "dead", Moved: true}
	arrive := func(id string, origin repository.Origin, wantFresh bool) {
		t.Helper()
		now := time.Now()
		known, err := db.StoredCopy(t.Context(), lease.Queue, "in", origin, id, now)
		if err != nil {
			t.Fatal(err)
		}
		in := &repository.Intake{Queue: lease.Queue, Arrivals: []*repository.Arrival{{
			Source: "in", SourceID: id, Origin: origin, ReceivedAt: now, RememberUntil: now.Add(time.Hour), Body: []byte("x"),
			Progress: repository.Progress{State: repository.Queued, Since: now},
		}}}
		if err := db.Store(t.Context(), in); err != nil || in.Stored.Fresh[0] != wantFresh || (known == 0) != wantFresh {
			t.Errorf("%s from %+v: got %+v and %v, and it was known as %d", id, origin, in.Stored, err, known)
		}
	}
	arrive("new", live, true)
	arrive("new", live, false)
	arrive("new", dead, true)
	arrive("new", dead, false)

	// An id with no origin counts for all, but for a dead letter only while its message exists.
	arrive("old", none, true)
	arrive("old", live, false)
	arrive("old", dead, false)
	exec(t, conn, `DELETE FROM sluice.message WHERE source_id = 'old'`)
	arrive("old", live, false)
	arrive("old", dead, true)
	arrive("old", dead, false)
}
