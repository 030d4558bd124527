package engine

import "time"

const (
	// sameFailure is the time within which failures count as one, since one event often fails several statements.
	sameFailure = 500 * time.Millisecond
	// longestFailureGap is the most time between two failures that belong together.
	longestFailureGap = 2 * time.Minute
)

// recentFailures has the times of the last three failures, the newest first.
type recentFailures [3]time.Time

// add notes a failure. If failures keep coming, it returns the time after which
// the next is overdue, and otherwise 0. Work that is slow to fail has long gaps,
// and the successes of other statements in those gaps say nothing about it.
func (f *recentFailures) add(now time.Time) time.Duration {
	if now.Sub(f[0]) >= sameFailure {
		*f = recentFailures{now, f[0], f[1]}
	}
	last, before := f[0].Sub(f[1]), f[1].Sub(f[2])
	if f[2].IsZero() || max(last, before) > longestFailureGap {
		return 0
	}
	return calmAfterFailure + min(last, before)*3/2
}
