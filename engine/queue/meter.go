package queue

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// Totals count what this node has done in a queue since it started.
type Totals struct {
	Received, Duplicates, Processed, Filtered, Errored, Purged atomic.Int64
}

// A meter counts what this node has done in a queue since it last reported.
type meter struct {
	totals     *Totals
	mu         sync.Mutex
	activity   telemetry.Activity
	handedOver map[record.QueueID]int64
}

// DrainCounts adds the queue's counts to a report, and resets them.
func (q *Queue) DrainCounts(into *monitor.Report) {
	m := q.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	into.Queues[q.ID] = m.activity
	m.activity = telemetry.Activity{}
	for to, n := range m.handedOver {
		into.Handovers[monitor.Link{From: q.ID, To: to}] = n
	}
	m.handedOver = nil
}

// stored counts the messages of a committed insert. If a repeated commit finds a message
// already stored, its first commit most likely stored it, so it does not count as a duplicate.
func (m *meter) stored(in *messages.Insert) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	var received int64
	for i, row := range in.Messages {
		if in.Stored.IsNew[i] || row.MaybeStored {
			received++
			m.countOutcome(row.State, now.Sub(row.QueuedAt))
		}
	}
	m.activity.Received += received
	m.totals.Received.Add(received)
	m.totals.Duplicates.Add(int64(len(in.Messages)) - received)
}

// settled counts the outcomes and hand-overs of a committed settle.
func (m *meter) settled(requests []*settleRequest) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, request := range requests {
		for _, r := range request.results {
			m.countOutcome(r.State, now.Sub(r.QueuedAt))
			if r.item != nil && r.item.cached {
				m.activity.Hits++
			} else if r.item != nil {
				m.activity.Misses++
			}
			for target, items := range r.successors {
				m.countHandover(target.ID, len(items))
			}
		}
	}
}

// returned counts a message that failed in synchronous mode, and went back to its source.
func (m *meter) returned(stored *record.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.activity.Received++
	m.totals.Received.Add(1)
	m.countOutcome(record.Errored, time.Since(stored.QueuedAt))
}

// erroredByOperator counts a message that an operator's command has errored. since is as in [record.Progress].
func (m *meter) erroredByOperator(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countOutcome(record.Errored, time.Since(since))
}

// storedIn counts hand-overs that are not part of a settle: those of a fetcher, or of synchronous mode.
func (m *meter) storedIn(to record.QueueID, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countHandover(to, n)
}

func (m *meter) countHandover(to record.QueueID, n int) {
	if m.handedOver == nil {
		m.handedOver = map[record.QueueID]int64{}
	}
	m.handedOver[to] += int64(n)
}

func (m *meter) countOutcome(state record.State, took time.Duration) {
	a := &m.activity
	switch state {
	case record.Processed:
		a.Processed++
		m.totals.Processed.Add(1)
	case record.Filtered:
		a.Filtered++
		m.totals.Filtered.Add(1)
	case record.Errored:
		a.Errored++
		m.totals.Errored.Add(1)
	default:
		return
	}
	// Another node's clock may be ahead of this one's.
	seconds := max(took, 0).Seconds()
	a.Latencies.Observe(seconds)
	a.LatencySum += seconds
	a.LatencyMax = max(a.LatencyMax, seconds)
}
