package repository_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestASettlementSentTwiceCountsOnce(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 4)
	var settler messages.Settler
	s[1].State = record.Queued
	s[2].Progress = record.Progress{State: record.Delayed, DueAt: time.Now().Add(time.Hour)}
	for _, sent := range [][]*messages.Settlement{s[:1], s[1:3]} {
		_, err := settler.Settle(t.Context(), db, lease, sent)
		must(t, err)
		for _, again := range [][]*messages.Settlement{sent, s} {
			if _, err := settler.Settle(t.Context(), db, lease, again); !errors.Is(err, repository.ErrStale) {
				t.Fatalf("settling again gave %v", err)
			}
		}
		fold(t, db)
	}
	unsettled, err := messages.Unsettled(t.Context(), db, lease.Queue, s)
	must(t, err)
	if !slices.Equal(unsettled, []bool{false, false, false, true}) {
		t.Fatalf("Unsettled gave %v", unsettled)
	}
	_, err = settler.Settle(t.Context(), db, lease, s[3:])
	must(t, err)
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 1, Delayed: 1, Processed: 2, Bytes: 2})
}

func TestASilentOwnerLosesItsQueueAndItsLocks(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	frozen, next := open(t, url), open(t, url)
	old, oldSession := claim(t, frozen, "frozen")
	settlements := store(t, frozen, old.Queue, 2)
	lease, session := claim(t, next, "next")
	if lease.Epoch != 0 {
		t.Fatal("a live owner lost its queue")
	}

	exec(t, connect(t, url), `UPDATE sluice.node SET seen_at = now() - interval '11s' WHERE name = 'frozen'`)
	lease = take(t, session, old.Queue)
	if lease.Epoch == 0 {
		t.Fatal("the next node did not get the queue")
	}
	if oldSession.Listen(t.Context(), func(record.QueueID) {}) == nil {
		t.Error("the frozen node's connection was left open")
	}
	for _, late := range [][]*messages.Settlement{settlements[:1], settlements} {
		if _, err := new(messages.Settler).Settle(t.Context(), next, old, late); !errors.Is(err, repository.ErrNotOwner) {
			t.Errorf("settling under the old lease gave %v", err)
		}
	}
	wantCounts(t, next, old.Queue, record.Counts{Queued: 2, Bytes: 2})
}

func TestAFoldMissesNoTallyThatCommitsLate(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, slow := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	exec(t, slow, `BEGIN; INSERT INTO sluice.tally (queue_id, shelved) SELECT id, 1 FROM sluice.queue`)
	store(t, db, lease.Queue, 1)
	fold(t, db)
	exec(t, slow, `COMMIT`)
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 1, Shelved: 1, Bytes: 1})
	fold(t, db)
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 1, Shelved: 1, Bytes: 1})
}
