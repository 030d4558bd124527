package faults

import (
	"slices"
	"sort"
	"time"
)

// A Takeover is how long a node's queues stood still after it was struck.
type Takeover struct {
	Fault Fault
	// Took runs until the last of those queues delivered again.
	Took time.Duration
	// Disturbed says that meanwhile the database, the destination or another node was failing too.
	Disturbed bool
}

// Takeovers measures each fault that unseated a node which was delivering.
// Synchronous flows are left out, since their source sets their pace.
func Takeovers(r Record) (all []Takeover) {
	for _, f := range r.Faults {
		if !f.unseats(f.Node) || f.Kind == Restart || f.Kind == ReadOnly {
			continue
		}
		t := Takeover{Fault: f}
		for i, flow := range r.Flows {
			if took := f.standstill(flow.Deliveries); took > 0 && !flow.Synchronous {
				t.Took = max(t.Took, took)
				t.Disturbed = t.Disturbed || slices.ContainsFunc(r.Faults, func(other Fault) bool {
					hinders := other.unseats(other.Node) || other.Kind == Freeze || other.Kind == Partition || (other.Kind == Hang || other.Kind.status() != 0) && other.Flow == i
					return other != f && hinders && other.overlaps(f.Begin, f.Begin+took)
				})
			}
		}
		if t.Took > 0 {
			all = append(all, t)
		}
	}
	return all
}

// standstill is the time from the fault to the next delivery by a sound node, or 0 if the victim did not make the last.
func (f Fault) standstill(deliveries []Delivery) time.Duration {
	next := sort.Search(len(deliveries), func(i int) bool { return deliveries[i].At > f.Begin })
	if next == 0 || deliveries[next-1].Node != f.Node {
		return 0
	}
	for _, d := range deliveries[next:] {
		if d.Node != f.Node || d.At > f.End {
			return d.At - f.Begin
		}
	}
	return 0
}
