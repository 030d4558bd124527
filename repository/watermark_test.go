package repository_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// raise raises a queue's watermark as far as it goes.
func raise(t testing.TB, db *repository.DB, queue record.QueueID) {
	t.Helper()
	for more := true; more; {
		var err error
		more, err = messages.RaiseWatermark(t.Context(), db, queue)
		must(t, err)
	}
}

func wantRows(t *testing.T, conn *pgx.Conn, pending, outcomes, watermark int) {
	t.Helper()
	var got [3]int
	must(t, conn.QueryRow(t.Context(), `
		SELECT (SELECT count(*) FROM sluice.pending), (SELECT count(*) FROM sluice.outcome), (SELECT id FROM sluice.watermark)`,
	).Scan(&got[0], &got[1], &got[2]))
	if want := [3]int{pending, outcomes, watermark}; got != want {
		t.Fatalf("the rows in pending and in outcome, and the watermark, are %v, want %v", got, want)
	}
}

func TestOnlyAMessageThatManyHaveOvertakenGetsAPendingRow(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 2600)
	var settler messages.Settler
	settleAndRaise := func(some []*messages.Settlement) {
		_, err := settler.Settle(t.Context(), db, lease, some)
		must(t, err)
		raise(t, db, lease.Queue)
	}
	wantRows(t, conn, 0, 0, 0)
	settleAndRaise(s[:500])
	wantRows(t, conn, 0, 2, 500)
	settleAndRaise(s[501:1501])
	wantRows(t, conn, 0, 6, 500)
	settleAndRaise(s[1501:2501])
	wantRows(t, conn, 1, 10, 2501)
	settleAndRaise(s[500:501])
	wantRows(t, conn, 0, 11, 2501)
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 99, Processed: 2501, Bytes: 99})
}

func TestAMessageThatGotAPendingRowWhileItRanIsSettledOnce(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 1)
	var batch pgx.Batch
	messages.AddPendingRows(&batch, lease.Queue, []int64{s[0].Ref.ID})
	must(t, db.Send(t.Context(), &batch))

	_, err := new(messages.Settler).Settle(t.Context(), db, lease, s)
	must(t, err)
	wantRows(t, conn, 0, 1, 0)
	wantCounts(t, db, lease.Queue, record.Counts{Processed: 1})
}

func TestASettleThatArrivesAfterItsRepeatChangesNothing(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 2)
	// The first settle also stores a successor, and waits for the lock of its queue.
	exec(t, conn, fmt.Sprintf(`SELECT pg_advisory_lock(%d, %d)`, repository.LockIntake, lease.Queue))
	successor := &messages.Insert{Queue: lease.Queue, Messages: variedMessages(1)}
	var settler messages.Settler
	late := make(chan error)
	go func() {
		_, err := settler.Settle(t.Context(), db, lease, s[:1], successor)
		late <- err
	}()
	awaitLockWait(t, conn)

	_, err := settler.Settle(t.Context(), db, lease, s)
	must(t, err)
	exec(t, conn, `SELECT pg_advisory_unlock_all()`)
	if err := <-late; !errors.Is(err, repository.ErrStale) {
		t.Errorf("the late settle gave %v", err)
	}
	wantCounts(t, db, lease.Queue, record.Counts{Processed: 2})
}

func awaitLockWait(t *testing.T, conn *pgx.Conn) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(nil)
	})
}

func TestTwoActionsOnOneRunBothApply(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	_, err := new(messages.Settler).Settle(t.Context(), db, lease, store(t, db, lease.Queue, 4))
	must(t, err)
	apply := func(tx pgx.Tx, action record.Action, ids ...int64) error {
		job := record.Job{QueueID: lease.Queue, CreatedAt: time.Now().Add(time.Hour), JobRequest: record.JobRequest{Action: action, Entry: "{}\n"}}
		_, _, err := messages.ApplyAction(t.Context(), tx, job, ids)
		return err
	}

	first, err := db.Work.Begin(t.Context())
	must(t, err)
	must(t, apply(first, record.Requeue, 2))
	second := make(chan error)
	go func() {
		second <- pgx.BeginFunc(t.Context(), db.Work, func(tx pgx.Tx) error { return apply(tx, record.Purge, 1, 2, 3, 4) })
	}()
	awaitLockWait(t, conn)
	must(t, first.Commit(t.Context()))
	must(t, <-second)
	wantRows(t, conn, 1, 0, 0)
	wantCounts(t, db, lease.Queue, record.Counts{Queued: 1, Bytes: 1})
}

func TestTheTracesOfALargeCommitAreFoundUntilTheirMessagesArePurged(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	lease, _ := claim(t, db, "a")
	in := &messages.Insert{Queue: lease.Queue}
	at := time.Now()
	for i := range 400 {
		arrived := devices.NewMessage([]byte("x"))
		if i%150 == 149 {
			arrived.TraceID = fmt.Sprintf("%032x", i)
		}
		message := record.Receive(arrived, at.Add(time.Duration(i)*time.Microsecond))
		in.Messages = append(in.Messages, &message)
	}
	must(t, messages.Store(t.Context(), db, in))
	var settlements []*messages.Settlement
	for _, id := range in.Stored.IDs {
		settlements = append(settlements, &messages.Settlement{Ref: record.Ref{ID: id, Size: 1}, Progress: record.Progress{State: record.Processed}})
	}
	_, err := new(messages.Settler).Settle(t.Context(), db, lease, settlements)
	must(t, err)

	for _, purged := range []int{0, 200, 400} {
		job := record.Job{QueueID: lease.Queue, CreatedAt: at.Add(time.Hour), JobRequest: record.JobRequest{Action: record.Purge}}
		must(t, pgx.BeginFunc(t.Context(), db.Work, func(tx pgx.Tx) error {
			_, _, err := messages.ApplyAction(t.Context(), tx, job, in.Stored.IDs[:purged])
			return err
		}))
		for i := purged; i < 400; i += 3 {
			trace := in.Messages[i].TraceID
			found, err := search.Trace(t.Context(), db, trace, 10)
			must(t, err)
			hits, err := search.ByPrefix(t.Context(), db, fmt.Sprintf("%x", trace)[:31], 10)
			must(t, err)
			if len(found) != 1 || len(hits) != 1 || found[0].ID != in.Stored.IDs[i] || hits[0].ID != in.Stored.IDs[i] {
				t.Fatalf("the trace of the message %d has %v, and its prefix finds %v", i, found, hits)
			}
		}
		var ranges int
		must(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM sluice.trace_range`).Scan(&ranges))
		if (ranges == 0) != (purged == 400) {
			t.Errorf("%d ranges are left after a purge of %d messages", ranges, purged)
		}
	}
}

func TestNewMessagesAreReadAfterTheSequenceOfIDsWasSetBack(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	exec(t, connect(t, url), `UPDATE sluice.watermark SET id = 500`)

	restarted := open(t, url)
	stored := store(t, restarted, lease.Queue, 1)
	page, err := messages.Read(t.Context(), restarted, lease.Queue, messages.Range{Limit: 10})
	must(t, err)
	if len(page.Refs) != 1 || page.Refs[0].ID != stored[0].Ref.ID {
		t.Errorf("stored %+v, and read %+v", stored[0].Ref, page.Refs)
	}
}
