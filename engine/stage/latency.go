package stage

import (
	"sync/atomic"
	"time"
)

const (
	// firstBound is the upper bound of the first bucket. Each of the others has four times the one before.
	firstBound = 250 * time.Microsecond
	bounds     = 10
)

// Latency counts a device's calls by how long they took. The zero value is ready, for concurrent use.
type Latency struct {
	// The last bucket has no bound.
	buckets [bounds + 1]atomic.Uint64
	micros  atomic.Int64
}

func (l *Latency) observe(took time.Duration) {
	i := 0
	for bound := firstBound; i < bounds && took > bound; bound *= 4 {
		i++
	}
	l.buckets[i].Add(1)
	l.micros.Add(took.Round(time.Microsecond).Microseconds())
}

// Read returns the number of calls, their seconds in all, and how many took at most each bound, in seconds.
func (l *Latency) Read() (calls uint64, seconds float64, within map[float64]uint64) {
	within = make(map[float64]uint64, bounds)
	for i := range bounds {
		calls += l.buckets[i].Load()
		within[float64(firstBound<<(2*i))/float64(time.Second)] = calls
	}
	return calls + l.buckets[bounds].Load(), float64(l.micros.Load()) / 1e6, within
}
