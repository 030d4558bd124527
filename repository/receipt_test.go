package repository_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestReceiptsKeepTheNewestHandleUntilTheyAreStale(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), open(t, pgtest.URL(t))
	keep := func(handle string, ids ...string) []string {
		k := repository.Keeping{Origin: "o", Handles: map[string]string{}, KeepUntil: time.Now().Add(time.Hour)}
		for _, id := range ids {
			k.Handles[id] = handle
		}
		done, err := db.KeepReceipts(ctx, k)
		must(t, err)
		return done
	}
	keep("old", "open", "done", "stale")
	must(t, db.FinishReceipts(ctx, "o", []string{"done", "stale", "done"}, time.Now()))
	if done := keep("new\x00", "open", "done"); !slices.Equal(done, []string{"done"}) {
		t.Errorf("done are %v", done)
	}
	_, err := db.SweepStep(ctx)
	must(t, err)
	found, err := db.Receipts(ctx, "o", []string{"open", "done", "stale"})
	if must(t, err); len(found) != 2 || found["open"] != (repository.Receipt{Handle: "new\x00"}) || !found["done"].Done {
		t.Errorf("found %+v", found)
	}
}

func TestARedeliveryProlongsThePartsOfAPurgedMessageInOneRowEach(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	ctx, db, conn := t.Context(), open(t, url), connect(t, url)
	exec(t, conn, `
		INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id, orphan)
		SELECT n + 1, now(), 1, 'in', 'm#' || n, true FROM generate_series(0, 2) n`)
	later := time.Now().Add(time.Hour)
	for range 3 {
		_, err := db.KeepReceipts(ctx, repository.Keeping{Queue: 1, Source: "in", Origin: "o", Handles: map[string]string{"m": "h"}, KeepUntil: later, RememberUntil: later})
		must(t, err)
	}
	known, err := db.Known(ctx, 1, "in", []string{"m#0", "m#1", "m#2"}, time.Now())
	must(t, err)
	var rows int
	if must(t, conn.QueryRow(ctx, `SELECT count(*) FROM sluice.arrival`).Scan(&rows)); len(known) != 3 || known["m#2"] != 3 || rows != 3 {
		t.Errorf("known are %v, in %d rows", known, rows)
	}
}
