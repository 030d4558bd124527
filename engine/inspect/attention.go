package inspect

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// LateAfter is the age at which a queued message calls for attention.
const LateAfter = 5 * time.Minute

// IsBlocked reports whether the queue has a reason to wait other than the delays that its messages asked for.
func (q *QueueStatus) IsBlocked() bool {
	return q.WaitingReason != "" && (q.Counts.Queued > 0 || q.Pause != nil || q.Stop != nil || q.Disabled)
}

// Late reports whether the oldest queued message is older than [LateAfter].
func (q *QueueStatus) Late() bool {
	return !q.OldestWaiting.IsZero() && time.Since(q.OldestWaiting) > LateAfter
}

// Problems counts what needs an operator's attention in a channel. The zero value means that nothing does.
type Problems struct {
	// Unhealthy counts devices, and Stuck the queues that are blocked, full or late.
	Unhealthy, Stuck int
	// WaitingSince is when the oldest queued message of a stuck queue was received, or zero.
	WaitingSince time.Time
	// Errors counts the messages that are errored.
	Errors int64
	// Halted says that the channel's state is any but running.
	Halted bool
}

// Any reports whether the channel needs attention.
func (t Problems) Any() bool { return t != Problems{} }

// Problems sums up what is wrong in the channel.
func (c ChannelStatus) Problems() Problems {
	t := Problems{Halted: c.State != Running}
	for _, d := range c.Devices {
		if d.Fault != nil {
			t.Unhealthy++
		}
		q := d.Queue
		if q == nil {
			continue
		}
		t.Errors += q.Counts.Errored
		if q.IsBlocked() || q.Full || q.Late() {
			t.Stuck++
			if !q.OldestWaiting.IsZero() && (t.WaitingSince.IsZero() || q.OldestWaiting.Before(t.WaitingSince)) {
				t.WaitingSince = q.OldestWaiting
			}
		}
	}
	return t
}

// Rank sorts the channels by how much attention they need: by unhealthy devices, then by the oldest stuck
// message, then by errors. Errors are compared by their power of two, so that small changes do not reorder the
// list.
func Rank(channels []ChannelStatus) {
	now := time.Now()
	weights := make(map[string][]int64, len(channels))
	for _, c := range channels {
		t := c.Problems()
		waited := now.Sub(cmp.Or(t.WaitingSince, now))
		weight := []int64{int64(t.Unhealthy), int64(waited), int64(t.Stuck), int64(bits.Len64(uint64(t.Errors)))}
		if t.Any() {
			weight = append(weight, 1)
		}
		weights[c.Name] = weight
	}
	slices.SortStableFunc(channels, func(a, b ChannelStatus) int { return slices.Compare(weights[b.Name], weights[a.Name]) })
}
