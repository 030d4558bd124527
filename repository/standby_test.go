package repository_test

import (
	"context"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
)

// PostgreSQL keeps a commit whose wait for the standby is cancelled, so the next attempt finds the message stored.
func TestADuplicateIsNotAcknowledgedBeforeTheStandbyHasIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts and restarts its own server")
	}
	t.Parallel()
	server := pgtest.StartDedicated(t)
	db, conn := open(t, server.URL), connect(t, server.URL)
	queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	await := func(condition string) {
		enginetest.Eventually(t, func() error { return conn.QueryRow(t.Context(), `SELECT 1 WHERE `+condition).Scan(nil) })
	}
	store := func(ctx context.Context) <-chan error {
		result := make(chan error, 1)
		message := &record.Message{ReceivedAt: time.Now(), Sender: "in", SourceID: "1", RememberUntil: time.Now().Add(time.Hour),
			Meta: "{}", Body: []byte("x"), Progress: record.Progress{State: record.Queued}}
		go func() {
			result <- messages.Store(ctx, db, &messages.Insert{Queue: queue, Messages: []*record.Message{message}})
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

	firstCtx, cancel := context.WithCancel(t.Context())
	first := store(firstCtx)
	await(waitsForStandby)
	cancel()
	<-first
	await(`EXISTS (SELECT FROM sluice.message) AND NOT ` + waitsForStandby)

	second := store(t.Context())
	enginetest.Eventually(t, func() error {
		if len(second) > 0 {
			t.Fatalf("the second attempt ended without the standby: %v", <-second)
		}
		return conn.QueryRow(t.Context(), `SELECT 1 WHERE `+waitsForStandby).Scan(nil)
	})
	exec(t, conn, `ALTER SYSTEM RESET synchronous_standby_names`)
	exec(t, conn, `SELECT pg_reload_conf()`)
	must(t, <-second)
	wantCounts(t, db, queue, record.Counts{Queued: 1, Bytes: 1})
}
