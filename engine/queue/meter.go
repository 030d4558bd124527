package queue

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// Totals count what this node has done in a queue since it started.
type Totals struct {
	Received, Duplicates, Processed, Filtered, Errored, Purged atomic.Int64
}

// A meter counts what this node has done in a queue since it last reported.
type meter struct {
	totals   *Totals
	mu       sync.Mutex
	activity repository.Activity
	handed   map[repository.QueueID]int64
}

// Drain moves what the queue has counted into a report.
func (q *Queue) Drain(into *repository.Report) {
	m := q.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	into.Queues[q.ID], m.activity = m.activity, repository.Activity{}
	for to, n := range m.handed {
		into.Handed[repository.Link{From: q.ID, To: to}] = n
	}
	m.handed = nil
}

// stored counts an intake that is committed. What a second try finds stored is most likely its own first.
func (m *meter) stored(in *repository.Intake) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	var received int64
	for i, a := range in.Arrivals {
		if in.Stored.Fresh[i] || a.InDoubt {
			received++
			m.end(a.State, now.Sub(a.Since))
		}
	}
	m.activity.Received += received
	m.totals.Received.Add(received)
	m.totals.Duplicates.Add(int64(len(in.Arrivals)) - received)
}

// settled counts the reports that are committed, and their hand-overs.
func (m *meter) settled(reports []*report) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, report := range reports {
		for _, r := range report.results {
			m.end(r.State, now.Sub(r.Since))
			if r.parcel != nil && r.parcel.cached {
				m.activity.Hits++
			} else if r.parcel != nil {
				m.activity.Misses++
			}
			for target, p := range r.next {
				m.hand(target.ID, len(p))
			}
		}
	}
}

// returned counts a failure that synchronous mode gives back.
func (m *meter) returned(a *repository.Arrival) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.activity.Received++
	m.totals.Received.Add(1)
	m.end(repository.Errored, time.Since(a.Since))
}

// erroredByOperator counts an error that no lane has settled. since is as in [repository.Progress].
func (m *meter) erroredByOperator(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.end(repository.Errored, time.Since(since))
}

// passed counts messages that are stored in another queue, apart from any settlement.
func (m *meter) passed(to repository.QueueID, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hand(to, n)
}

func (m *meter) hand(to repository.QueueID, n int) {
	if m.handed == nil {
		m.handed = map[repository.QueueID]int64{}
	}
	m.handed[to] += int64(n)
}

func (m *meter) end(state repository.State, took time.Duration) {
	a := &m.activity
	switch state {
	case repository.Processed:
		a.Processed++
		m.totals.Processed.Add(1)
	case repository.Filtered:
		a.Filtered++
		m.totals.Filtered.Add(1)
	case repository.Errored:
		a.Errored++
		m.totals.Errored.Add(1)
	default:
		return
	}
	// Another node's clock may be ahead of this one's.
	seconds := max(took, 0).Seconds()
	a.LatencySum, a.LatencyMax = a.LatencySum+seconds, max(a.LatencyMax, seconds)
}
