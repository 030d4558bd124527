package telemetry

import "time"

// keptMonths is how many whole months of daily totals are kept, in addition to the current month.
const keptMonths = 13

// MonthOf returns the start of the month of t, in UTC.
func MonthOf(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// FirstKeptDay returns the first day whose totals are kept.
func FirstKeptDay(now time.Time) time.Time { return MonthOf(now).AddDate(0, -keptMonths, 0) }

// Totals count what happened to messages during one or more days.
type Totals struct {
	// Received counts the messages that were stored, and those that a synchronous queue returned to their source.
	Received int64
	// Processed, Filtered and Errored count outcomes. A message has a further outcome after each requeue.
	Processed, Filtered, Errored int64
	// Requeued and Moved count the messages that operators queued again, and moved out of the queue.
	Requeued, Moved int64
	// Estimated says that some of the counts come from the samples of an earlier version, and may be too low.
	Estimated bool
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	t.Received += other.Received
	t.Processed += other.Processed
	t.Filtered += other.Filtered
	t.Errored += other.Errored
	t.Requeued += other.Requeued
	t.Moved += other.Moved
	t.Estimated = t.Estimated || other.Estimated
}

// A DailyTotal has the totals of one queue on one day.
type DailyTotal struct {
	// Day is the start of the day, in UTC.
	Day time.Time
	// Channel and Queue are the queue's latest names.
	Channel, Queue string
	Totals
}
