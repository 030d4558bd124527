package repository_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/devicestate"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestReceiptsKeepTheNewestHandleUntilTheyExpire(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), open(t, pgtest.URL(t))
	keep := func(handle string, ids ...string) []string {
		k := devicestate.ReceiptBatch{Origin: "o", Handles: map[string]string{}, KeepUntil: time.Now().Add(time.Hour)}
		for _, id := range ids {
			k.Handles[id] = handle
		}
		done, err := devicestate.StoreReceipts(ctx, db, k)
		must(t, err)
		return done
	}
	keep("old", "open", "done", "stale")
	must(t, devicestate.FinishReceipts(ctx, db, "o", []string{"done", "stale", "done"}, time.Now()))
	done := keep("new\x00", "open", "done")
	if !slices.Equal(done, []string{"done"}) {
		t.Errorf("done are %v", done)
	}
	_, err := messages.SweepStep(ctx, db)
	must(t, err)
	found, err := devicestate.Receipts(ctx, db, "o", []string{"open", "done", "stale"})
	must(t, err)
	if len(found) != 2 || found["open"] != (devicestate.Receipt{Handle: "new\x00"}) || !found["done"].Done {
		t.Errorf("found %+v", found)
	}
}

func TestARedeliveryRemembersEachPartOfAPurgedMessageInOneRow(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	ctx, db, conn := t.Context(), open(t, url), connect(t, url)
	exec(t, conn, `
		INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id)
		SELECT n + 1, now(), 1, 'in', 'm#' || n FROM generate_series(0, 2) n`)
	later := time.Now().Add(time.Hour)
	for range 3 {
		_, err := devicestate.StoreReceipts(ctx, db, devicestate.ReceiptBatch{
			Queue: 1, Source: "in", Origin: "o", Handles: map[string]string{"m": "h"}, KeepUntil: later, RememberUntil: later,
		})
		must(t, err)
	}
	known, err := messages.KnownSourceIDs(ctx, db, 1, "in", []string{"m#0", "m#1", "m#2"}, time.Now())
	must(t, err)
	var rows int
	must(t, conn.QueryRow(ctx, `SELECT count(*) FROM sluice.arrival`).Scan(&rows))
	if len(known) != 3 || known["m#2"] != 3 || rows != 3 {
		t.Errorf("known are %v, in %d rows", known, rows)
	}
}
