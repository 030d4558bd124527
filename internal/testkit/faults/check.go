package faults

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Guarantee is one part of the delivery promise.
type Guarantee string

// The guarantees that [Check] verifies.
const (
	NothingLost       Guarantee = "nothing acknowledged is lost"
	NothingInvented   Guarantee = "only what was sent is delivered"
	StoredOnce        Guarantee = "nothing is stored twice"
	InOrder           Guarantee = "each key's first deliveries are in order"
	OneIdempotencyKey Guarantee = "each message has one idempotency key, of its own"
	FewRepeats        Guarantee = "repeats stay within the promise"
	CountsEqualRows   Guarantee = "the counts equal the rows"
	BodiesWhole       Guarantee = "each body is stored and delivered whole"
	PoisonErrored     Guarantee = "each poison message is errored, and never delivered"
	BadErrored        Guarantee = "each bad message is errored, and not sent after a later one has arrived"
	NodesStayUp       Guarantee = "no node exits unless it is killed"
)

const (
	// repeatWindow is how long after its end a fault may still cause a repeat.
	repeatWindow = 15 * time.Second
	// maxExamples is how many violations of one guarantee are described.
	maxExamples = 8
	// minExpansion is how many times larger a delivered body must be to count as expanded.
	minExpansion = 100
)

// A Verdict is what [Check] found.
type Verdict struct {
	// Violations describes the first few violations of each guarantee.
	Violations map[Guarantee][]string
	// Repeats counts the answered deliveries beyond each message's first, and
	// Bound is the most that the faults and the producer's resends allow.
	Repeats, Bound int
	// Failed counts the sends that hung or got an error.
	Failed int
	// Overtaken counts the good messages that were errored because a fault lost the answer to a probe.
	Overtaken int
	Coverage  Coverage
}

// Coverage counts the hard cases that occurred in a run.
type Coverage struct {
	// Poison and Bad count the messages of each kind that were errored.
	Poison, Bad int
	// Expanded counts the messages that were delivered far larger than they were sent.
	Expanded int
	// InPieces counts the bodies that are stored in pieces.
	InPieces int
	// AcrossRename counts the messages that were first sent before a rename, and delivered after it.
	AcrossRename int
}

func (v *Verdict) addViolation(guarantee Guarantee, f *Flow, format string, args ...any) {
	v.add(guarantee, f.Name+": "+fmt.Sprintf(format, args...))
}

func (v *Verdict) add(guarantee Guarantee, violation string) {
	if len(v.Violations[guarantee]) < maxExamples {
		v.Violations[guarantee] = append(v.Violations[guarantee], violation)
	}
}

// Check verifies a run in which all messages have settled. Its memory is linear in the messages.
func Check(r Record) Verdict {
	v := Verdict{Violations: map[Guarantee][]string{}}
	for i := range r.Flows {
		f := &r.Flows[i]
		overtaken := f.overtaken(r.Faults)
		v.Overtaken += len(overtaken)
		repeats := v.checkDeliveries(f, overtaken)
		v.checkRepeats(f, r.Faults, repeats)
		v.checkOrder(f, r.Faults)
		for _, q := range f.Queues {
			v.checkQueue(f, q, r.Purged)
			v.checkStates(f, q, overtaken)
		}
	}
	v.checkExits(r.Exits, r.Faults)
	return v
}

const overtakenReason = "a later message may have been delivered first"

// overtaken returns the good messages that were errored because the answer to a probe was lost. The last send
// of each failed near a fault that may have revoked the sender's leases.
func (f *Flow) overtaken(faults []Fault) map[int32]bool {
	found := map[int32]bool{}
	for _, q := range f.Queues {
		for n, reason := range q.Errored {
			if f.Bad[n] || !strings.HasPrefix(reason, overtakenReason) {
				continue
			}
			last := f.lastDelivery(n)
			revokesLeases := func(fault Fault) bool {
				return fault.revokesLeases(last.Node) && fault.overlaps(last.At-repeatWindow, last.At+repeatWindow)
			}
			if last.Status != 0 && slices.ContainsFunc(faults, revokesLeases) {
				found[n] = true
			}
		}
	}
	return found
}

func (f *Flow) lastDelivery(message int32) Delivery {
	for _, d := range slices.Backward(f.Deliveries) {
		if d.Message == message {
			return d
		}
	}
	return Delivery{}
}

// checkExits allows one exit for each kill. A node may also fail to start while the database is failing.
func (v *Verdict) checkExits(exits []Exit, faults []Fault) {
	unused := slices.Clone(faults)
	for _, e := range exits {
		kill := slices.IndexFunc(unused, func(f Fault) bool {
			return f.kills() && f.Node == e.Node && f.overlaps(e.At, e.At)
		})
		if kill >= 0 {
			unused = slices.Delete(unused, kill, kill+1)
			continue
		}
		outage := slices.ContainsFunc(faults, func(f Fault) bool {
			return (f.Kind == Restart || f.Kind == ReadOnly) && f.overlaps(e.At-repeatWindow, e.At)
		})
		if !e.Starting || !outage {
			v.add(NodesStayUp, fmt.Sprintf("node %d ended at %v: %s", e.Node, e.At, e.Cause))
		}
	}
}

// A repeat is an answered delivery of a message, and the one before it.
type repeat struct{ before, again Delivery }

func (v *Verdict) checkDeliveries(f *Flow, overtaken map[int32]bool) (repeats []repeat) {
	// These are positions in f.Deliveries, counted from 1.
	first := make([]int32, len(f.Acknowledged))
	answered := make([]int32, len(f.Acknowledged))
	keys := make([]uint64, 0, len(first))
	for i, d := range f.Deliveries {
		n := d.Message
		if n < 0 || int(n) >= len(first) {
			v.addViolation(NothingInvented, f, "message %d was delivered at %v", n, d.At)
			continue
		}
		if f.Poison[n] {
			v.addViolation(PoisonErrored, f, "poison message %d was delivered at %v", n, d.At)
			continue
		}
		if d.Body != f.Expected[n] {
			v.addViolation(BodiesWhole, f, "message %d came at %v as %+v, and should be %+v", n, d.At, d.Body, f.Expected[n])
		}
		if first[n] == 0 {
			first[n] = int32(i + 1)
			keys = append(keys, d.Idempotency)
		} else if f.Deliveries[first[n]-1].Idempotency != d.Idempotency {
			v.addViolation(OneIdempotencyKey, f, "message %d came again at %v under another key", n, d.At)
		}
		if d.Hung || d.Status != 0 {
			v.Failed++
			continue
		}
		if answered[n] != 0 {
			repeats = append(repeats, repeat{f.Deliveries[answered[n]-1], d})
		} else {
			v.Coverage.count(f.Sent[n], f.Deliveries[first[n]-1], d)
		}
		answered[n] = int32(i + 1)
	}
	for n, acknowledged := range f.Acknowledged {
		if acknowledged && answered[n] == 0 && !f.Poison[int32(n)] && !f.Bad[int32(n)] && !overtaken[int32(n)] {
			v.addViolation(NothingLost, f, "message %d was never delivered", n)
		}
	}
	slices.Sort(keys)
	shared := len(keys) - len(slices.Compact(keys))
	if shared > 0 {
		v.addViolation(OneIdempotencyKey, f, "%d messages have another's key", shared)
	}
	return repeats
}

// checkOrder requires that no message first arrives after a later one of its key. A send that hung has arrived.
// A bad message never arrives, and only a fault may cause it to be sent after a later one has arrived.
func (v *Verdict) checkOrder(f *Flow, faults []Fault) {
	arrived := make([]bool, len(f.Acknowledged))
	newest := make([]int32, f.Keys)
	for _, d := range f.Deliveries {
		n := d.Message
		if n < 0 || int(n) >= len(arrived) || f.Poison[n] || arrived[n] {
			continue
		}
		key := f.Key(int(n))
		if f.Bad[n] && n < newest[key] && !slices.ContainsFunc(faults, d.mayRepeatAfter) {
			v.addViolation(BadErrored, f, "bad message %d of key %d was sent at %v, after message %d", n, key, d.At, newest[key])
		}
		if d.Status != 0 {
			continue
		}
		if n < newest[key] {
			v.addViolation(InOrder, f, "message %d of key %d came at %v, after message %d", n, key, d.At, newest[key])
		}
		arrived[n] = true
		newest[key] = max(newest[key], n)
	}
}

// mayRepeatAfter reports whether a fault may have made the queue's owner lose its last results before this delivery.
func (d Delivery) mayRepeatAfter(f Fault) bool {
	return f.revokesLeases(f.Node) && f.overlaps(d.At-repeatWindow, d.At)
}

// count takes a message's body, its first send, and its first send that was answered.
func (c *Coverage) count(sent Body, first, answered Delivery) {
	if answered.Body.Size >= minExpansion*sent.Size {
		c.Expanded++
	}
	if answered.Renames > first.Renames {
		c.AcrossRename++
	}
}

func (v *Verdict) checkQueue(f *Flow, q Queue, purged bool) {
	v.Coverage.InPieces += q.InPieces
	for n, copies := range q.Copies {
		if copies > 1 {
			v.addViolation(StoredOnce, f, "%s has message %d %d times", q.Name, n, copies)
		} else if copies == 0 && f.Acknowledged[n] && !purged {
			v.addViolation(NothingLost, f, "%s lacks message %d", q.Name, n)
		}
		if copies > 0 && q.Bodies[n] != f.Sent[n] {
			v.addViolation(BodiesWhole, f, "%s has message %d as %+v, and it was sent as %+v", q.Name, n, q.Bodies[n], f.Sent[n])
		}
	}
	for _, states := range []map[string]int{q.Rows, q.Counts} {
		for state := range states {
			if q.Rows[state] != q.Counts[state] {
				v.addViolation(CountsEqualRows, f, "%s counts %v, and has %v", q.Name, q.Counts, q.Rows)
				return
			}
		}
	}
}

// checkStates requires the poison messages to be errored for a limit, the bad and the overtaken ones to be errored, and all others to be processed.
func (v *Verdict) checkStates(f *Flow, q Queue, overtaken map[int32]bool) {
	for state, rows := range q.Rows {
		if state != "processed" && state != "errored" && rows > 0 {
			v.addViolation(NothingLost, f, "%s has %d messages that are %s", q.Name, rows, state)
		}
	}
	for n, reason := range q.Errored {
		if !f.Poison[n] && !f.Bad[n] && !overtaken[n] {
			v.addViolation(NothingLost, f, "%s has errored message %d: %s", q.Name, n, reason)
		}
	}
	for n := range f.Bad {
		if _, errored := q.Errored[n]; errored {
			v.Coverage.Bad++
		} else if q.Copies[n] > 0 {
			v.addViolation(BadErrored, f, "%s has not errored bad message %d", q.Name, n)
		}
	}
	for n := range f.Poison {
		reason, errored := q.Errored[n]
		switch {
		case q.Copies[n] == 0:
			// checkQueue reports a missing row.
		case !errored:
			v.addViolation(PoisonErrored, f, "%s has not errored poison message %d", q.Name, n)
		case !strings.Contains(reason, "limit"):
			v.addViolation(PoisonErrored, f, "the reason of poison message %d names no limit: %s", n, reason)
		default:
			v.Coverage.Poison++
		}
	}
}
