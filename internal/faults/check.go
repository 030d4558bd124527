package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Clause is one part of the promise.
type Clause string

// The clauses that [Check] proves.
const (
	NothingLost     Clause = "nothing acknowledged is lost"
	NothingInvented Clause = "only what was sent is delivered"
	StoredOnce      Clause = "nothing is stored twice"
	InOrder         Clause = "each key's first deliveries are in order"
	OneIdentity     Clause = "each message has one idempotency key, of its own"
	FewRepeats      Clause = "repeats stay within the promise"
	CountsEqualRows Clause = "the counts equal the rows"
	BodiesWhole     Clause = "each body is stored and delivered whole"
	PoisonErrored   Clause = "each poison message is errored, and never delivered"
	BadErrored      Clause = "each bad message is errored, and not sent after a later one has arrived"
	NodesStayUp     Clause = "no node exits unless it is killed"
)

const (
	// aftermath is how long after its end a fault may still cause a repeat.
	aftermath = 15 * time.Second
	// examples is how many breaches of one clause are put into words.
	examples = 8
	// expansion is how many times larger a delivered body must be to count as expanded.
	expansion = 100
)

// A Verdict is what [Check] found.
type Verdict struct {
	// Breaches has the first few of each clause that does not hold.
	Breaches map[Clause][]string
	// Repeats counts the answered deliveries beyond each message's first, and
	// Bound is the most that the faults and the producer's resends allow.
	Repeats, Bound int
	// Failed counts the sends that hung or got an error.
	Failed int
	// Overtaken counts the good messages that were errored because a fault cost a probe its answer.
	Overtaken int
	Coverage  Coverage
}

// Coverage counts the hard cases that took place in a run.
type Coverage struct {
	// Poison and Bad count the messages of each sort that were errored.
	Poison, Bad int
	// Expanded counts the messages that were delivered far larger than they were sent.
	Expanded int
	// InPieces counts the bodies that are stored in pieces.
	InPieces int
	// AcrossRename counts the messages that were first sent before a rename, and delivered after it.
	AcrossRename int
}

func (v *Verdict) breach(c Clause, f *Flow, format string, args ...any) {
	v.add(c, f.Name+": "+fmt.Sprintf(format, args...))
}

func (v *Verdict) add(c Clause, breach string) {
	if len(v.Breaches[c]) < examples {
		v.Breaches[c] = append(v.Breaches[c], breach)
	}
}

// Check judges a run that has come to rest. Its memory is linear in the messages.
func Check(r Record) Verdict {
	v := Verdict{Breaches: map[Clause][]string{}}
	for i := range r.Flows {
		f := &r.Flows[i]
		overtaken := f.overtaken(r.Faults)
		v.Overtaken += len(overtaken)
		v.checkRepeats(f, r.Faults, v.checkDeliveries(f, overtaken))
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

// overtaken returns the good messages that a lost probe has errored. Each failed last while a fault may have unseated its owner.
func (f *Flow) overtaken(faults []Fault) map[int32]bool {
	found := map[int32]bool{}
	for _, q := range f.Queues {
		for n, reason := range q.Errored {
			if f.Bad[n] || !strings.HasPrefix(reason, overtakenReason) {
				continue
			}
			last := f.lastDelivery(n)
			unseats := func(fault Fault) bool {
				return fault.unseats(last.Node) && fault.overlaps(last.At-aftermath, last.At+aftermath)
			}
			if last.Status != 0 && slices.ContainsFunc(faults, unseats) {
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
			return (f.Kind == Restart || f.Kind == ReadOnly) && f.overlaps(e.At-aftermath, e.At)
		})
		if !e.Starting || !outage {
			v.add(NodesStayUp, fmt.Sprintf("node %d ended at %v: %s", e.Node, e.At, e.Cause))
		}
	}
}

// A repeat is an answered delivery of a message, and the one before it.
type repeat struct{ before, again Delivery }

func (v *Verdict) checkDeliveries(f *Flow, overtaken map[int32]bool) (repeats []repeat) {
	// These hold places in f.Deliveries, counted from 1.
	first, answered := make([]int32, len(f.Acknowledged)), make([]int32, len(f.Acknowledged))
	identities := make([]uint64, 0, len(first))
	for i, d := range f.Deliveries {
		n := d.Message
		if n < 0 || int(n) >= len(first) {
			v.breach(NothingInvented, f, "message %d was delivered at %v", n, d.At)
			continue
		}
		if f.Poison[n] {
			v.breach(PoisonErrored, f, "poison message %d was delivered at %v", n, d.At)
			continue
		}
		if d.Body != f.Expected[n] {
			v.breach(BodiesWhole, f, "message %d came at %v as %+v, and should be %+v", n, d.At, d.Body, f.Expected[n])
		}
		if first[n] == 0 {
			first[n], identities = int32(i+1), append(identities, d.Idempotency)
		} else if f.Deliveries[first[n]-1].Idempotency != d.Idempotency {
			v.breach(OneIdentity, f, "message %d came again at %v under another key", n, d.At)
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
			v.breach(NothingLost, f, "message %d was never delivered", n)
		}
	}
	slices.Sort(identities)
	if shared := len(identities) - len(slices.Compact(identities)); shared > 0 {
		v.breach(OneIdentity, f, "%d messages have another's key", shared)
	}
	return repeats
}

// checkOrder requires that no message first arrives after a later one of its key. A send that hung has arrived.
// A bad message never arrives, and only a fault may have it sent again after a later one has.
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
			v.breach(BadErrored, f, "bad message %d of key %d was sent at %v, after message %d", n, key, d.At, newest[key])
		}
		if d.Status != 0 {
			continue
		}
		if n < newest[key] {
			v.breach(InOrder, f, "message %d of key %d came at %v, after message %d", n, key, d.At, newest[key])
		}
		arrived[n] = true
		newest[key] = max(newest[key], n)
	}
}

// mayRepeatAfter reports whether a fault may have cost the queue's owner its last results before this delivery.
func (d Delivery) mayRepeatAfter(f Fault) bool {
	return f.unseats(f.Node) && f.overlaps(d.At-aftermath, d.At)
}

// count takes a message's body, its first send, and its first send that was answered.
func (c *Coverage) count(sent Body, first, answered Delivery) {
	if answered.Body.Size >= expansion*sent.Size {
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
			v.breach(StoredOnce, f, "%s has message %d %d times", q.Name, n, copies)
		} else if copies == 0 && f.Acknowledged[n] && !purged {
			v.breach(NothingLost, f, "%s lacks message %d", q.Name, n)
		}
		if copies > 0 && q.Bodies[n] != f.Sent[n] {
			v.breach(BodiesWhole, f, "%s has message %d as %+v, and it was sent as %+v", q.Name, n, q.Bodies[n], f.Sent[n])
		}
	}
	for _, states := range []map[string]int{q.Rows, q.Counts} {
		for state := range states {
			if q.Rows[state] != q.Counts[state] {
				v.breach(CountsEqualRows, f, "%s counts %v, and has %v", q.Name, q.Counts, q.Rows)
				return
			}
		}
	}
}

// checkStates requires the poison messages to be errored for a limit, the bad and the overtaken ones to be errored, and all others to be processed.
func (v *Verdict) checkStates(f *Flow, q Queue, overtaken map[int32]bool) {
	for state, rows := range q.Rows {
		if state != "processed" && state != "errored" && rows > 0 {
			v.breach(NothingLost, f, "%s has %d messages that are %s", q.Name, rows, state)
		}
	}
	for n, reason := range q.Errored {
		if !f.Poison[n] && !f.Bad[n] && !overtaken[n] {
			v.breach(NothingLost, f, "%s has errored message %d: %s", q.Name, n, reason)
		}
	}
	for n := range f.Bad {
		if _, errored := q.Errored[n]; errored {
			v.Coverage.Bad++
		} else if q.Copies[n] > 0 {
			v.breach(BadErrored, f, "%s has not errored bad message %d", q.Name, n)
		}
	}
	for n := range f.Poison {
		reason, errored := q.Errored[n]
		switch {
		case q.Copies[n] == 0:
			// checkQueue reports a missing row.
		case !errored:
			v.breach(PoisonErrored, f, "%s has not errored poison message %d", q.Name, n)
		case !strings.Contains(reason, "limit"):
			v.breach(PoisonErrored, f, "the reason of poison message %d names no limit: %s", n, reason)
		default:
			v.Coverage.Poison++
		}
	}
}

// checkRepeats charges each repeat to a resend of that message, or to a fault that has room for it.
func (v *Verdict) checkRepeats(f *Flow, faults []Fault, repeats []repeat) {
	v.Repeats += len(repeats)
	for _, fault := range faults {
		if fault.unseats(fault.Node) {
			v.Bound += f.InFlight
		}
	}
	resent := maps.Clone(f.Resent)
	for _, times := range resent {
		v.Bound += times
	}
	b := blame{faults, f.InFlight, make([][]repeat, len(faults))}
	for _, r := range repeats {
		if n := r.again.Message; resent[n] > 0 {
			resent[n]--
		} else if !b.charge(r, make([]bool, len(faults))) {
			v.breach(FewRepeats, f, "no fault accounts for message %d from node %d at %v, and again from node %d at %v",
				n, r.before.Node, r.before.At, r.again.Node, r.again.At)
		}
	}
}

// blame matches repeats to faults, each of which can bear only so many.
type blame struct {
	faults  []Fault
	room    int
	charged [][]repeat
}

// charge finds a fault for r, if need be by moving earlier repeats to other faults that explain them.
func (b blame) charge(r repeat, tried []bool) bool {
	for i, f := range b.faults {
		explains := f.overlaps(r.before.At-aftermath, r.again.At) && (f.unseats(r.before.Node) || f.unseats(r.again.Node))
		if tried[i] || !explains {
			continue
		}
		if tried[i] = true; len(b.charged[i]) < b.room {
			b.charged[i] = append(b.charged[i], r)
			return true
		}
		for j, other := range b.charged[i] {
			if b.charge(other, tried) {
				b.charged[i][j] = r
				return true
			}
		}
	}
	return false
}
