package telemetry

import "time"

// A Period is a span of the recent past. It is divided into steps, with one sample for each.
type Period struct {
	Name         string
	Length, Step time.Duration
}

// StepSeconds returns the step in whole seconds.
func (p Period) StepSeconds() int32 { return int32(p.Step / time.Second) }

// Start returns when the first step begins, if the period ends now.
func (p Period) Start(now time.Time) time.Time { return now.Add(-p.Length).Truncate(p.Step) }

// SampleInterval is the shortest step.
const SampleInterval = 2 * time.Second

// Periods returns the periods that are kept, from the shortest to the longest.
func Periods() []Period {
	return []Period{
		{Name: "minutes", Length: 5 * time.Minute, Step: SampleInterval},
		{Name: "hour", Length: time.Hour, Step: 30 * time.Second},
		{Name: "day", Length: 24 * time.Hour, Step: 10 * time.Minute},
		{Name: "week", Length: 7 * 24 * time.Hour, Step: time.Hour},
	}
}

// Activity counts what a queue did during some span of time.
type Activity struct {
	Received, Processed, Filtered, Errored int64
	// LatencySum and LatencyMax are in seconds, from a message's arrival or requeue until it was settled.
	LatencySum, LatencyMax float64
	// Latencies has the same durations, except those that an earlier version of Sluice counted.
	Latencies Histogram
	// Hits and Misses count the messages that were taken from the cache, and read from the database.
	Hits, Misses int64
}

// Add adds other activity.
func (a *Activity) Add(other Activity) {
	a.Received += other.Received
	a.Processed += other.Processed
	a.Filtered += other.Filtered
	a.Errored += other.Errored
	a.LatencySum += other.LatencySum
	a.LatencyMax = max(a.LatencyMax, other.LatencyMax)
	for bucket, count := range other.Latencies {
		a.Latencies.add(bucket, count)
	}
	a.Hits += other.Hits
	a.Misses += other.Misses
}

// Settled counts the messages that were processed, filtered or errored.
func (a Activity) Settled() int64 { return a.Processed + a.Filtered + a.Errored }

// LatencyPercentile returns a percentile in seconds: see [Histogram.Percentile].
// It reports false if no message was settled, or if the histogram lacks some that were.
func (a Activity) LatencyPercentile(percent int64) (seconds float64, known bool) {
	if a.Settled() == 0 || a.Latencies.Count() != a.Settled() {
		return 0, false
	}
	return min(a.Latencies.Percentile(percent), a.LatencyMax), true
}

// A Sample is the combined activity of some queues during one step.
type Sample struct {
	// At is the start of the step. Through is its end, or the end of the part that a node has reported so far.
	At, Through time.Time
	Activity
	// Queued and Delayed are the sums of each queue's highest count during the step.
	Queued, Delayed int64
}
