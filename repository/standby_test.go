package repository_test

import (
	"context"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

// PostgreSQL keeps a commit whose wait for the standby is cancelled, so the next try finds the message stored.
func TestADuplicateIsNotAcknowledgedBeforeTheStandbyHasIt(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	db, conn := open(t, server.URL), connect(t, server.URL)
	queue, err := db.Register(t.Context(), "c", "q")
	must(t, err)
	await := func(condition string) {
		enginetest.Eventually(t, func() error { return conn.QueryRow(t.Context(), `SELECT 1 WHERE `+condition).Scan(nil) })
	}
	store := func(ctx context.Context) <-chan error {
		result := make(chan error, 1)
		arrival := &repository.Arrival{ReceivedAt: time.Now(), Source: "in", SourceID: "1", RememberUntil: time.Now().Add(time.Hour),
			Meta: "{}", Body: []byte("x"), Progress: repository.Progress{State: repository.Queued}}
		go func() {
			result <- db.Store(ctx, &repository.Intake{Queue: queue, Arrivals: []*repository.Arrival{arrival}})
		}()
		return result
	}
	const waitsForStandby = `EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`

	// A restart makes sure that every process has the setting.
	db.Close()
	exec(t, conn, `ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
	server.Stop(t)
	server.Start(t)
	db, conn = open(t, server.URL), connect(t, server.URL)

	impatient, giveUp := context.WithCancel(t.Context())
	first := store(impatient)
	await(waitsForStandby)
	giveUp()
	<-first
	await(`EXISTS (SELECT FROM sluice.message) AND NOT ` + waitsForStandby)

	second := store(t.Context())
	enginetest.Eventually(t, func() error {
		if len(second) > 0 {
			t.Fatalf("the second try ended without the standby: %v", <-second)
		}
		return conn.QueryRow(t.Context(), `SELECT 1 WHERE `+waitsForStandby).Scan(nil)
	})
	exec(t, conn, `ALTER SYSTEM RESET synchronous_standby_names`)
	exec(t, conn, `SELECT pg_reload_conf()`)
	must(t, <-second)
	wantCounts(t, db, queue, repository.Counts{Queued: 1, Bytes: 1})
}
