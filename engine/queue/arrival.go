package queue

import (
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
)

// An Arrival is what had become of a new message when it was stored.
type Arrival struct {
	// State is queued, unless the message was stopped before the queue or the queue is synchronous.
	State  record.State
	Reason string
	// Deduplicated says that the queue's dedup has filtered the message.
	Deduplicated bool
}

// IsStopped reports whether the message was filtered or errored.
func (a Arrival) IsStopped() bool { return a.State == record.Filtered || a.State == record.Errored }

func (q *Queue) arrivalOf(row *record.Message) Arrival {
	// The queue itself filters a new message for no other reason.
	deduplicated := row.State == record.Filtered && row.Device == q.Stage.IDs.Of(q.Stage.Queue)
	return Arrival{State: row.State, Reason: row.Reason, Deduplicated: deduplicated}
}

// report passes the arrival of a stored group to the caller, if it has asked for that.
// A message that was split counts as stopped only if all of its parts were.
func (from Caller) report(g group) {
	if from.OnArrival == nil {
		return
	}
	arrival := g[0].arrival
	for _, part := range g {
		if part.arrival.State != "" && !part.arrival.IsStopped() {
			arrival = part.arrival
			break
		}
	}
	from.OnArrival(g[0].verdict.ID, arrival)
}

// reportArrivals reports the groups that were stored. Their verdicts are at the indexes.
func (c *emitCall) reportArrivals(groups []group, indexes []int) {
	for n, g := range groups {
		if c.verdicts[indexes[n]].Err == nil {
			c.from.report(g)
		}
	}
}

// cloneGroups copies the lists of items, which synchronous mode clears as it goes.
func cloneGroups(groups []group) []group {
	clones := make([]group, len(groups))
	for i, g := range groups {
		clones[i] = slices.Clone(g)
	}
	return clones
}
