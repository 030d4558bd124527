package stage

import (
	"sync/atomic"
	"time"
)

const (
	// firstBucketBound is the upper bound of the first bucket. Each of the others has four times the one before.
	firstBucketBound = 250 * time.Microsecond
	boundedBuckets   = 10
)

// Latency counts a device's calls by how long they took. The zero value is ready to use, and is safe for concurrent use.
type Latency struct {
	// The last bucket has no bound.
	buckets [boundedBuckets + 1]atomic.Uint64
	micros  atomic.Int64
}

func (l *Latency) observe(took time.Duration) {
	i := 0
	for bound := firstBucketBound; i < boundedBuckets && took > bound; bound *= 4 {
		i++
	}
	l.buckets[i].Add(1)
	l.micros.Add(took.Round(time.Microsecond).Microseconds())
}

// Read returns the number of calls and their total duration. within is a cumulative
// histogram: for each upper bound in seconds, how many calls took at most that long.
func (l *Latency) Read() (calls uint64, seconds float64, within map[float64]uint64) {
	within = make(map[float64]uint64, boundedBuckets)
	for i := range boundedBuckets {
		calls += l.buckets[i].Load()
		within[float64(firstBucketBound<<(2*i))/float64(time.Second)] = calls
	}
	return calls + l.buckets[boundedBuckets].Load(), float64(l.micros.Load()) / 1e6, within
}
