package repository_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/messages"
)

// This test is not parallel, since it measures the heap.
func TestAConnectionKeepsNoBodyThatItHasSent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores a body of 16 MB")
	}
	const size = 16 << 20
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	heap := func() int64 {
		runtime.GC()
		runtime.GC() // which empties the driver's pools of buffers
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	must(t, messages.Store(t.Context(), db, &messages.Insert{Queue: lease.Queue, Messages: []*record.Message{{
		ReceivedAt: time.Now(), Meta: "{}", Body: make([]byte, size), MaybeStored: true, Progress: record.Progress{State: record.Queued},
	}}}))
	if kept := heap() - before; kept > size/2 {
		t.Errorf("%d bytes are still in use", kept)
	}
}
