package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// LateAfter is the age at which a queued message calls for attention.
const LateAfter = 5 * time.Minute

// Stands reports whether the queue has a reason to wait other than the delays that its messages asked for.
func (q *QueueStatus) Stands() bool {
	return q.WaitingReason != "" && (q.Counts.Queued > 0 || q.Pause != nil || q.Stop != nil || q.Disabled)
}

// Late reports whether the oldest queued message is older than [LateAfter].
func (q *QueueStatus) Late() bool {
	return !q.OldestWaiting.IsZero() && time.Since(q.OldestWaiting) > LateAfter
}

// Trouble is what in a channel needs an operator. The zero value is a calm channel.
type Trouble struct {
	// Unhealthy counts devices, and Stuck the queues that stand, are full or are late.
	Unhealthy, Stuck int
	// WaitingSince is when the oldest queued message of a stuck queue was received, or zero.
	WaitingSince time.Time
	// Errors counts the messages that are errored.
	Errors int64
	// Halted says that the channel's state is any but running.
	Halted bool
}

// Any reports whether the channel needs attention.
func (t Trouble) Any() bool { return t != Trouble{} }

// Trouble sums up what is wrong in the channel.
func (c ChannelStatus) Trouble() Trouble {
	t := Trouble{Halted: c.State != Running}
	for _, d := range c.Devices {
		if d.Fault != nil {
			t.Unhealthy++
		}
		q := d.Queue
		if q == nil {
			continue
		}
		if t.Errors += q.Counts.Errored; q.Stands() || q.Full || q.Late() {
			t.Stuck++
			if !q.OldestWaiting.IsZero() && (t.WaitingSince.IsZero() || q.OldestWaiting.Before(t.WaitingSince)) {
				t.WaitingSince = q.OldestWaiting
			}
		}
	}
	return t
}

// Rank puts the most troubled channel first: by unhealthy devices, then by the
// oldest message that is stuck, then by errors. Errors count by their power of
// two, so that channels keep their places while their counts creep.
func Rank(channels []ChannelStatus) {
	now := time.Now()
	weights := make(map[string][]int64, len(channels))
	for _, c := range channels {
		t := c.Trouble()
		weight := []int64{int64(t.Unhealthy), int64(now.Sub(cmp.Or(t.WaitingSince, now))), int64(t.Stuck), int64(bits.Len64(uint64(t.Errors)))}
		if t.Any() {
			weight = append(weight, 1)
		}
		weights[c.Name] = weight
	}
	slices.SortStableFunc(channels, func(a, b ChannelStatus) int { return slices.Compare(weights[b.Name], weights[a.Name]) })
}
