package repository_test

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestSourceIDsAreRememberedForEachOrigin(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	none, live, dead := record.Origin{}, record.Origin{Name: "live"}, record.Origin{Name: "dead", Moved: true}
	arrive := func(id string, origin record.Origin, wantFresh bool) {
		t.Helper()
		now := time.Now()
		known, err := messages.FindDuplicate(t.Context(), db, lease.Queue, "in", origin, id, now)
		if err != nil {
			t.Fatal(err)
		}
		in := &messages.Insert{Queue: lease.Queue, Messages: []*record.Message{{
			Sender: "in", SourceID: id, Origin: origin, ReceivedAt: now, RememberUntil: now.Add(time.Hour), Body: []byte("x"),
			Progress: record.Progress{State: record.Queued, QueuedAt: now},
		}}}
		if err := messages.Store(t.Context(), db, in); err != nil || in.Stored.IsNew[0] != wantFresh || (known == 0) != wantFresh {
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
	exec(t, conn, `
		WITH purged AS (DELETE FROM sluice.message WHERE source_id = 'old' RETURNING *)
		INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id)
		SELECT id, remember_until, queue_id, source, source_id FROM purged`)
	arrive("old", live, false)
	arrive("old", dead, true)
	arrive("old", dead, false)
}
