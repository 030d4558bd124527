package health

import "time"

const (
	// sameFailure is the time within which failures count as one, since one event often fails several statements.
	sameFailure = 500 * time.Millisecond
	// longestFailureGap is the most time between two failures that belong together.
	longestFailureGap = 2 * time.Minute
)

// recentFailures has the times of the last three failures, the newest first.
type recentFailures [3]time.Time

// add records a failure. If failures are repeating, it returns how long to wait for the next one before they
// count as over. Otherwise it returns 0. A statement that is slow to fail leaves long gaps, and the successes of
// other statements in those gaps do not show that it works.
func (f *recentFailures) add(now time.Time) time.Duration {
	if now.Sub(f[0]) >= sameFailure {
		*f = recentFailures{now, f[0], f[1]}
	}
	last := f[0].Sub(f[1])
	before := f[1].Sub(f[2])
	if f[2].IsZero() || max(last, before) > longestFailureGap {
		return 0
	}
	return recoveryAfterFailure + min(last, before)*3/2
}
