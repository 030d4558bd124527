package engine_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestDedupFiltersABusinessKeyWithinItsWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("dedup: {key: .tx, window: 1h}", one))
	ids := r.send("", `{"tx":1}`, `{"tx":1,"same":"batch"}`, `{"tx":2}`, `{}`, `{}`, `no JSON`, `no JSON`)
	r.await(counts{Processed: 6, Filtered: 1})
	equal(t, "the one filtered", r.message(ids[1]).State, record.Filtered)
	r.act(operate.BulkAction{Action: record.Purge, IDs: ids[:1]})
	later := r.send("", `{"tx":1,"later":true}`)
	equal(t, "the reason", r.message(later[0]).Reason, fmt.Sprintf(`a duplicate of message %s, by the dedup key "1"`, ids[0]))

	r.act(operate.BulkAction{Action: record.Requeue, IDs: later})
	r.await(counts{Processed: 6, Filtered: 1})
	equal(t, "the requeued duplicate", r.message(later[0]).State, record.Processed)
	r.sqlColumn(`UPDATE sluice.arrival SET expires_at = expires_at - interval '1 hour'`)
	r.send("", `{"tx":2}`)
	r.send("", `{"tx":2}`)
	r.await(counts{Processed: 7, Filtered: 2})
}

func TestDedupLetsOneThroughWhenNodesRace(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel("dedup: {key: .}"))
	queues := []*operate.Queue{r.q, enginetest.Start(t, r.Setup).MustQueue(t, "c", "q")}
	var senders sync.WaitGroup
	for i := range 4 {
		senders.Go(func() {
			for _, n := range numbers(15) {
				if _, _, err := queues[i%2].Enqueue(t.Context(), devices.NewMessage([]byte(n))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	r.await(counts{Processed: 15, Filtered: 45})
}
