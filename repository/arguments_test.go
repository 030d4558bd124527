package repository_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

// This test is not parallel, since it measures the heap.
func TestAConnectionKeepsNoBodyThatItHasSent(t *testing.T) {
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
	must(t, db.Store(t.Context(), &repository.Intake{Queue: lease.Queue, Arrivals: []*repository.Arrival{{
		ReceivedAt: time.Now(), Meta: "{}", Body: make([]byte, size), InDoubt: true, Progress: repository.Progress{State: repository.Queued},
	}}}))
	if kept := heap() - before; kept > size/2 {
		t.Errorf("%d bytes are still in use", kept)
	}
}
