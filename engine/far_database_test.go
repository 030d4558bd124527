package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestLanesOverlapTheirCommitsToAFarDatabaseAndKeepEachKeyInOrder(t *testing.T) {
	t.Parallel()
	const lanes, rounds = 8, 12
	database := pgtest.URL(t)
	proxy := enginetest.NewProxy(t, database)
	r := newRigWith(t, enginetest.Setup{
		URL:      proxy.URL,
		Channels: []string{channel(fmt.Sprintf("concurrency: %d, order_by: .customer", lanes), one)},
		Options:  engine.Options{Log: slog.New(slog.DiscardHandler)},
	})
	mayEnd := make(chan struct{})
	r.script("one", func(ctx context.Context, _ *devices.Message) devices.Result {
		select {
		case <-mayEnd:
		case <-ctx.Done():
		}
		return devices.Pass()
	})
	body := func(round, customer int) string {
		return fmt.Sprintf(`{"round": %d, "customer": %d}`, round, customer)
	}
	var bodies []string
	for i := range lanes * rounds {
		bodies = append(bodies, body(i/lanes, i%lanes))
	}
	r.send("", bodies...)
	proxy.SetDelay(2 * time.Millisecond)
	// The second commit follows the measurement of the round trip.
	for done := range int64(2) {
		mayEnd <- struct{}{}
		r.await(counts{Processed: done + 1, Queued: lanes*rounds - done - 1})
	}

	// A commit cannot end while the table is locked, so a second one that waits there has overlapped it.
	locker := r.connect()
	_, err := locker.Exec(t.Context(), `BEGIN; LOCK sluice.outcome IN SHARE MODE`)
	r.must(err)
	for waiting := range 2 {
		mayEnd <- struct{}{}
		enginetest.Eventually(t, func() error {
			return unless(len(r.sqlColumn(`
				SELECT pid::text FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)) > waiting,
				"the commit has not begun")
		})
	}
	_, err = locker.Exec(t.Context(), `COMMIT`)
	r.must(err)
	proxy.LoseNextReply()
	close(mayEnd)

	r.await(counts{Processed: lanes * rounds})
	r.wantTrueCounts()
	for customer := range lanes {
		var want []string
		for round := range rounds {
			want = append(want, body(round, customer))
		}
		equalAll(t, "the messages of one key", r.seenOf(fmt.Sprint(customer)), want...)
	}
}
