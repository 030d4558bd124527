package faults

import "maps"

// checkRepeats requires a cause for each repeat: a resend of that message, or a fault that has not reached its limit of repeats.
func (v *Verdict) checkRepeats(f *Flow, faults []Fault, repeats []repeat) {
	v.Repeats += len(repeats)
	for _, fault := range faults {
		if fault.revokesLeases(fault.Node) {
			v.Bound += f.InFlight
		}
	}
	resent := maps.Clone(f.Resent)
	for _, times := range resent {
		v.Bound += times
	}
	matcher := repeatMatcher{faults: faults, capacity: f.InFlight, assigned: make([][]repeat, len(faults))}
	for _, r := range repeats {
		n := r.again.Message
		if resent[n] > 0 {
			resent[n]--
			continue
		}
		explained := matcher.assign(r, make([]bool, len(faults)))
		if !explained {
			v.addViolation(FewRepeats, f, "no fault accounts for message %d from node %d at %v, and again from node %d at %v",
				n, r.before.Node, r.before.At, r.again.Node, r.again.At)
		}
	}
}

// A repeatMatcher assigns repeats to the faults that explain them. Each fault explains at most capacity
// repeats.
type repeatMatcher struct {
	faults   []Fault
	capacity int
	assigned [][]repeat
}

// assign finds a fault for r, and reports whether there is one. To make room, it may move earlier repeats to
// other faults that explain them.
func (matcher repeatMatcher) assign(r repeat, tried []bool) bool {
	for i, f := range matcher.faults {
		explains := f.overlaps(r.before.At-repeatWindow, r.again.At) && (f.revokesLeases(r.before.Node) || f.revokesLeases(r.again.Node))
		if tried[i] || !explains {
			continue
		}
		tried[i] = true
		if len(matcher.assigned[i]) < matcher.capacity {
			matcher.assigned[i] = append(matcher.assigned[i], r)
			return true
		}
		for j, other := range matcher.assigned[i] {
			if matcher.assign(other, tried) {
				matcher.assigned[i][j] = r
				return true
			}
		}
	}
	return false
}
