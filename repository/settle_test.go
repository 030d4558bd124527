package repository_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestASettlementSentTwiceCountsOnce(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 4)
	s[1].State, s[2].State, s[2].DueAt = repository.Queued, repository.Delayed, time.Now().Add(time.Hour)
	for _, sent := range [][]*repository.Settlement{s[:1], s[1:3]} {
		_, err := db.Settle(t.Context(), lease, sent)
		must(t, err)
		for _, again := range [][]*repository.Settlement{sent, s} {
			if _, err := db.Settle(t.Context(), lease, again); !errors.Is(err, repository.ErrStale) {
				t.Fatalf("settling again gave %v", err)
			}
		}
		must(t, db.FoldCounts(t.Context()))
	}
	open, err := db.Unsettled(t.Context(), lease.Queue, s)
	if must(t, err); !slices.Equal(open, []bool{false, false, false, true}) {
		t.Fatalf("what is unsettled is %v", open)
	}
	_, err = db.Settle(t.Context(), lease, s[3:])
	must(t, err)
	wantCounts(t, db, lease.Queue, repository.Counts{Queued: 1, Delayed: 1, Processed: 2, Bytes: 2})
}

func TestASilentOwnerLosesItsQueueAndItsLocks(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	frozen, next := open(t, url), open(t, url)
	old, oldSession := claim(t, frozen, "frozen")
	settlements := store(t, frozen, old.Queue, 2)
	lease, session := claim(t, next, "next")
	if lease.Epoch != 0 {
		t.Fatal("a living owner lost its queue")
	}

	exec(t, connect(t, url), `UPDATE sluice.node SET seen_at = now() - interval '11s' WHERE name = 'frozen'`)
	if lease = take(t, session, old.Queue); lease.Epoch == 0 {
		t.Fatal("the next node did not get the queue")
	}
	if oldSession.Listen(t.Context(), func(repository.QueueID) {}) == nil {
		t.Error("the frozen node's connection was left open")
	}
	for _, late := range [][]*repository.Settlement{settlements[:1], settlements} {
		if _, err := next.Settle(t.Context(), old, late); !errors.Is(err, repository.ErrNotOwner) {
			t.Errorf("settling under the old lease gave %v", err)
		}
	}
	wantCounts(t, next, old.Queue, repository.Counts{Queued: 2, Bytes: 2})
}

func TestAFoldMissesNoTallyThatCommitsLate(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, slow := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	exec(t, slow, `BEGIN; INSERT INTO sluice.tally (queue_id, shelved) SELECT id, 1 FROM sluice.queue`)
	store(t, db, lease.Queue, 1)
	must(t, db.FoldCounts(t.Context()))
	exec(t, slow, `COMMIT`)
	wantCounts(t, db, lease.Queue, repository.Counts{Queued: 1, Shelved: 1, Bytes: 1})
	must(t, db.FoldCounts(t.Context()))
	wantCounts(t, db, lease.Queue, repository.Counts{Queued: 1, Shelved: 1, Bytes: 1})
}
