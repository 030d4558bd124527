package faults

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// soundRecord has six messages of two keys, which node 0 delivers a second apart from the first minute on.
func soundRecord() Record {
	f := Flow{Name: "orders", Keys: 2, Run: 1, InFlight: 2, Acknowledged: slices.Repeat([]bool{true}, 6), Queues: []Queue{{
		Name: "store", Copies: slices.Repeat([]uint8{1}, 6),
		Rows: map[string]int{"processed": 6}, Counts: map[string]int{"processed": 6, "queued": 0},
	}}}
	for n := range int32(6) {
		f.Deliveries = append(f.Deliveries, Delivery{At: seconds(60 + int(n)), Idempotency: uint64(100 + n), Message: n})
	}
	return Record{Flows: []Flow{f}}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// again has node 1 repeat messages at 70 s.
func again(f *Flow, messages ...int32) {
	for _, n := range messages {
		f.Deliveries = append(f.Deliveries, Delivery{At: seconds(70), Idempotency: uint64(100 + n), Message: n, Node: 1})
	}
}

func TestTheCheckerFailsABadLedgerOnItsOwnClause(t *testing.T) {
	fault := func(kind Kind, node int8, begin, end int) []Fault {
		return []Fault{{Kind: kind, Node: node, Begin: seconds(begin), End: seconds(end)}}
	}
	kill := fault(Kill, 0, 66, 67)
	var harmless []Fault
	for _, kind := range []Kind{CutBefore, CutAfter, SQSStall, SQSErrors, SQSRedelivery, Hang, Reload} {
		harmless = append(harmless, fault(kind, 0, 50, 80)...)
	}
	one := func(f *Flow) { again(f, 5) }
	for name, c := range map[string]struct {
		spoil  func(*Flow)
		faults []Fault
		purged bool
		want   Clause
	}{
		"a sound run":               {spoil: func(*Flow) {}},
		"a message never delivered": {spoil: func(f *Flow) { f.Deliveries = f.Deliveries[:5] }, want: NothingLost},
		"a send that only hung":     {spoil: func(f *Flow) { f.Deliveries[5].Unanswered = true }, want: NothingLost},
		"a missing row":             {spoil: func(f *Flow) { f.Queues[0].Copies[2] = 0 }, want: NothingLost},
		"a purged row":              {spoil: func(f *Flow) { f.Queues[0].Copies[2] = 0 }, purged: true},
		"an errored row":            {spoil: func(f *Flow) { f.Queues[0].Rows["errored"], f.Queues[0].Counts["errored"] = 1, 1 }, want: NothingLost},
		"a loss never acknowledged": {spoil: func(f *Flow) { f.Acknowledged[5], f.Queues[0].Copies[5], f.Deliveries = false, 0, f.Deliveries[:5] }},
		"a message never sent":      {spoil: func(f *Flow) { again(f, 6) }, want: NothingInvented},
		"a second row":              {spoil: func(f *Flow) { f.Queues[0].Copies[2] = 2 }, purged: true, want: StoredOnce},
		"a swap within a key":       {spoil: func(f *Flow) { f.Deliveries[0].Message, f.Deliveries[2].Message = 2, 0 }, want: InOrder},
		"a swap between keys":       {spoil: func(f *Flow) { f.Deliveries[0].Message, f.Deliveries[1].Message = 1, 0 }},
		"a shared idempotency key":  {spoil: func(f *Flow) { f.Deliveries[3].Idempotency = 100 }, want: OneIdentity},
		"a changed idempotency key": {spoil: func(f *Flow) { one(f); f.Deliveries[6].Idempotency = 7 }, faults: kill, want: OneIdentity},
		"a count that is off":       {spoil: func(f *Flow) { f.Queues[0].Counts["processed"]-- }, want: CountsEqualRows},
		"a count without rows":      {spoil: func(f *Flow) { f.Queues[0].Counts["queued"]++ }, want: CountsEqualRows},

		"a repeat with no fault":             {spoil: one, want: FewRepeats},
		"a repeat after harmless faults":     {spoil: one, faults: harmless, want: FewRepeats},
		"a repeat for each lane":             {spoil: func(f *Flow) { again(f, 4, 5) }, faults: kill},
		"a repeat too many":                  {spoil: func(f *Flow) { again(f, 3, 4, 5) }, faults: kill, want: FewRepeats},
		"a repeat after another node's kill": {spoil: one, faults: fault(Kill, 2, 66, 67), want: FewRepeats},
		"a repeat long after a kill":         {spoil: one, faults: fault(Kill, 0, 10, 11), want: FewRepeats},
		"a repeat before a kill":             {spoil: one, faults: fault(Kill, 0, 71, 72), want: FewRepeats},
		"a repeat after a short freeze":      {spoil: one, faults: fault(Freeze, 0, 66, 68), want: FewRepeats},
		"a repeat in a long freeze":          {spoil: one, faults: fault(LongFreeze, 0, 66, 78)},
		"a repeat of a send that hung":       {spoil: func(f *Flow) { f.Deliveries[5].Unanswered = true; one(f) }},
		"a repeat of a resent message":       {spoil: func(f *Flow) { f.Resent = map[int32]int{5: 1}; one(f) }},
		"two repeats of one resend":          {spoil: func(f *Flow) { f.Resent = map[int32]int{5: 1}; again(f, 5, 5) }, want: FewRepeats},
		// Only the restart explains the third, so one of the first two has to move to the kill.
		"repeats that two faults share": {
			spoil:  func(f *Flow) { f.Deliveries[3].Node = 2; again(f, 4, 5, 3) },
			faults: append(fault(Restart, 0, 65, 66), kill...),
		},
	} {
		r := soundRecord()
		r.Faults, r.Purged = c.faults, c.purged
		c.spoil(&r.Flows[0])
		want := slices.DeleteFunc([]Clause{c.want}, func(c Clause) bool { return c == "" })
		if got := Check(r).Breaches; !slices.Equal(slices.Collect(maps.Keys(got)), want) {
			t.Errorf("%s: the breaches are %q, want those of %q", name, got, want)
		}
	}
}

func TestATakeoverLastsUntilAnotherNodeDelivers(t *testing.T) {
	r := soundRecord()
	again(&r.Flows[0], 5)
	r.Faults = []Fault{{Kind: Kill, Begin: seconds(66), End: seconds(67)}, {Kind: Kill, Node: 2, Begin: seconds(62), End: seconds(63)}}
	if got, want := Takeovers(r), []Takeover{{Fault: r.Faults[0], Took: seconds(4)}}; !slices.Equal(got, want) {
		t.Errorf("the takeovers are %v, want %v", got, want)
	}
}

func TestALeakIsNotFlat(t *testing.T) {
	for name, c := range map[string]struct {
		series []float64
		want   bool
	}{
		"warming up, with a spike": {[]float64{10, 30, 50, 60, 61, 59, 60, 62, 60, 61, 95, 60}, true},
		"a steady rise":            {[]float64{50, 52, 54, 56, 58, 60, 62, 64, 66, 68, 70, 72}, false},
		"too few samples":          {[]float64{50, 50}, false},
	} {
		if early, late, got := Flat(c.series, 3); got != c.want {
			t.Errorf("%s: from %v to %v, flat is %v", name, early, late, got)
		}
	}
}
