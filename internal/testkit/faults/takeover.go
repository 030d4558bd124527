package faults

import (
	"sort"
	"time"
)

// A Takeover is how long a node's queues delivered nothing after a fault of that node.
type Takeover struct {
	Fault Fault
	// Took runs until the last of those queues delivered again.
	Took time.Duration
	// Disturbed says that meanwhile the database, the destination or another node was failing too.
	Disturbed bool
}

// Takeovers measures each fault that revoked the leases of a delivering node.
// Synchronous flows are left out, since their source sets their pace.
func Takeovers(r Record) (all []Takeover) {
	for _, f := range r.Faults {
		if !f.revokesLeases(f.Node) || f.Kind == Restart || f.Kind == ReadOnly {
			continue
		}
		t := Takeover{Fault: f}
		for i, flow := range r.Flows {
			took := f.downtime(flow.Deliveries)
			if took <= 0 || flow.Synchronous {
				continue
			}
			t.Took = max(t.Took, took)
			for _, other := range r.Faults {
				if other != f && other.delays(i) && other.overlaps(f.Begin, f.Begin+took) {
					t.Disturbed = true
				}
			}
		}
		if t.Took > 0 {
			all = append(all, t)
		}
	}
	return all
}

// downtime is the time from the fault to the next delivery by a healthy node. It is 0 if the fault's target
// did not make the last delivery before the fault.
func (f Fault) downtime(deliveries []Delivery) time.Duration {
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

// delays reports whether the fault may delay the deliveries of the flow with this index.
func (f Fault) delays(flow int) bool {
	if f.revokesLeases(f.Node) || f.Kind == Freeze || f.Kind == Partition {
		return true
	}
	failsDestination := f.Kind == Hang || f.Kind.status() != 0
	return failsDestination && f.Flow == flow
}
