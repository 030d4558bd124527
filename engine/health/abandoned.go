package health

import "time"

const (
	// minAbandonedWait is how long a sender must have waited for its giving up to say anything about the device.
	minAbandonedWait = time.Second
	// abandonedInOutage is how many abandoned calls in a row are an outage.
	abandonedInOutage = 3
	// HungAfter is how long a call must have run to need attention. One that is abandoned so late is an outage by itself.
	HungAfter = 10 * time.Second
)

// abandonedCalls counts the calls of a device whose senders have given up since its last answer.
type abandonedCalls struct {
	count int
	// changedAt is the time of the last answer, or the end of the last call that was counted.
	changedAt time.Time
}

// add records an abandoned call, and reports whether it shows an outage. Calls that overlap count once, since one
// sender may have made them all. A call during which another was answered does not count.
func (a *abandonedCalls) add(began, now time.Time) (isOutage bool) {
	waited := now.Sub(began)
	if waited < minAbandonedWait || began.Before(a.changedAt) {
		return false
	}
	a.count++
	a.changedAt = now
	return a.count >= abandonedInOutage || waited >= HungAfter
}
