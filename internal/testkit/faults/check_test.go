package faults

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// validRecord has six messages of two keys, which node 0 delivers a second apart from the first minute on.
func validRecord() Record {
	f := Flow{Name: "orders", Keys: 2, Run: 1, InFlight: 2, Acknowledged: slices.Repeat([]bool{true}, 6), Queues: []Queue{{
		Name: "store", Copies: slices.Repeat([]uint8{1}, 6),
		Rows: map[string]int{"processed": 6}, Counts: map[string]int{"processed": 6, "queued": 0},
	}}}
	for n := range int32(6) {
		f.Sent = append(f.Sent, bodyOf(n))
		f.Deliveries = append(f.Deliveries, Delivery{At: seconds(60 + int(n)), Idempotency: uint64(100 + n), Body: bodyOf(n), Message: n})
	}
	f.Expected = slices.Clone(f.Sent)
	f.Queues[0].Bodies = slices.Clone(f.Sent)
	return Record{Flows: []Flow{f}}
}

func bodyOf(n int32) Body { return Body{Size: 1000, Digest: uint64(200 + n)} }

const metLimit = "jq needed more than its limit of 512MB of memory"

// storeErrored makes the row of message 2 an errored one.
func storeErrored(f *Flow, reason string) {
	q := &f.Queues[0]
	q.Errored = map[int32]string{2: reason}
	q.Rows = map[string]int{"processed": 5, "errored": 1}
	q.Counts = maps.Clone(q.Rows)
}

// poison makes message 2 a poison message that was handled well. Messages 0 and 4 have its key.
func poison(f *Flow) {
	f.Poison = map[int32]bool{2: true}
	f.Deliveries = slices.Delete(f.Deliveries, 2, 3)
	storeErrored(f, metLimit)
}

// overtaken makes message 2 a good one that failed, and was errored since a probe may have arrived.
func overtaken(f *Flow) {
	f.Deliveries[2].Status = 500
	storeErrored(f, overtakenReason+": 500 Internal Server Error")
}

// bad makes message 2 one that always gets 500, and that was handled well.
func bad(f *Flow) {
	f.Bad = map[int32]bool{2: true}
	f.Deliveries[2].Status = 500
	storeErrored(f, "500 Internal Server Error")
}

// probe has message 4 sent before message 2, and then again in order.
func probe(f *Flow, status int16) {
	early := f.Deliveries[4]
	early.Status = status
	early.Hung = status == 0
	f.Deliveries = slices.Insert(f.Deliveries, 2, early)
}

// expand has message 1 delivered a thousand times as large as it was sent.
func expand(f *Flow) {
	f.Expected[1] = Body{Size: 1_000_000, Digest: 7}
	f.Deliveries[1].Body = f.Expected[1]
}

// crossRename has message 5 get a 503 before a rename, and come again after it.
func crossRename(f *Flow) {
	f.Deliveries[5].Status = 503
	again(f, 5)
	f.Deliveries[6].Renames = 1
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func swap(f *Flow, i, j int) { f.Deliveries[i], f.Deliveries[j] = f.Deliveries[j], f.Deliveries[i] }

// again has node 1 repeat messages at 70 s.
func again(f *Flow, messages ...int32) {
	for _, n := range messages {
		f.Deliveries = append(f.Deliveries, Delivery{At: seconds(70), Idempotency: uint64(100 + n), Body: bodyOf(n), Message: n, Node: 1})
	}
}

func TestTheCheckerReportsOnlyTheViolatedGuarantee(t *testing.T) {
	fault := func(kind Kind, node int8, begin, end int) []Fault {
		return []Fault{{Kind: kind, Node: node, Begin: seconds(begin), End: seconds(end)}}
	}
	kill := fault(Kill, 0, 66, 67)
	var harmless []Fault
	for _, kind := range []Kind{CutBefore, CutAfter, SQSStall, SQSErrors, SQSRedelivery, Hang, Reload, Rename} {
		harmless = append(harmless, fault(kind, 0, 50, 80)...)
	}
	none := func(*Flow) {}
	exit := Exit{At: seconds(66)}
	failedStart := Exit{At: seconds(67), Starting: true}
	one := func(f *Flow) { again(f, 5) }
	for name, c := range map[string]struct {
		change func(*Flow)
		faults []Fault
		exits  []Exit
		purged bool
		want   Guarantee
	}{
		"a valid run":               {change: none},
		"a message never delivered": {change: func(f *Flow) { f.Deliveries = f.Deliveries[:5] }, want: NothingLost},
		"a send that only hung":     {change: func(f *Flow) { f.Deliveries[5].Hung = true }, want: NothingLost},
		"a missing row":             {change: func(f *Flow) { f.Queues[0].Copies[2] = 0 }, want: NothingLost},
		"a purged row":              {change: func(f *Flow) { f.Queues[0].Copies[2] = 0 }, purged: true},
		"an errored row":            {change: func(f *Flow) { storeErrored(f, metLimit) }, want: NothingLost},
		"a row that still waits":    {change: func(f *Flow) { f.Queues[0].Rows["queued"], f.Queues[0].Counts["queued"] = 1, 1 }, want: NothingLost},
		"a loss never acknowledged": {change: func(f *Flow) { f.Acknowledged[5], f.Queues[0].Copies[5], f.Deliveries = false, 0, f.Deliveries[:5] }},
		"a message never sent":      {change: func(f *Flow) { again(f, 6) }, want: NothingInvented},
		"a second row":              {change: func(f *Flow) { f.Queues[0].Copies[2] = 2 }, purged: true, want: StoredOnce},
		"a swap within a key":       {change: func(f *Flow) { swap(f, 0, 2) }, want: InOrder},
		"a swap between keys":       {change: func(f *Flow) { swap(f, 0, 1) }},
		"a shared idempotency key":  {change: func(f *Flow) { f.Deliveries[3].Idempotency = 100 }, want: OneIdempotencyKey},
		"a changed idempotency key": {change: func(f *Flow) { one(f); f.Deliveries[6].Idempotency = 7 }, faults: kill, want: OneIdempotencyKey},
		"a count that is off":       {change: func(f *Flow) { f.Queues[0].Counts["processed"]-- }, want: CountsEqualRows},
		"a count without rows":      {change: func(f *Flow) { f.Queues[0].Counts["queued"]++ }, want: CountsEqualRows},

		"a delivery cut short":        {change: func(f *Flow) { f.Deliveries[1].Body.Size-- }, want: BodiesWhole},
		"a delivery with other bytes": {change: func(f *Flow) { f.Deliveries[1].Body.Digest++ }, want: BodiesWhole},
		"a repeat with other bytes":   {change: func(f *Flow) { one(f); f.Deliveries[6].Body.Digest++ }, faults: kill, want: BodiesWhole},
		"a row that lacks a piece":    {change: func(f *Flow) { f.Queues[0].Bodies[1].Size-- }, want: BodiesWhole},
		"a row with other bytes":      {change: func(f *Flow) { f.Queues[0].Bodies[1].Digest++ }, want: BodiesWhole},
		"a body that expanded":        {change: expand},
		"a body that did not expand":  {change: func(f *Flow) { expand(f); f.Deliveries[1].Body = f.Sent[1] }, want: BodiesWhole},

		"poison that is errored":         {change: poison},
		"poison that is delivered":       {change: func(f *Flow) { poison(f); again(f, 2) }, want: PoisonErrored},
		"poison that is processed":       {change: func(f *Flow) { poison(f); f.Queues = validRecord().Flows[0].Queues }, want: PoisonErrored},
		"poison with another reason":     {change: func(f *Flow) { poison(f); storeErrored(f, "EOF") }, want: PoisonErrored},
		"poison without a row":           {change: func(f *Flow) { poison(f); f.Queues[0].Copies[2] = 0 }, want: NothingLost},
		"poison that blocks its key":     {change: func(f *Flow) { poison(f); f.Deliveries = slices.Delete(f.Deliveries, 3, 4) }, want: NothingLost},
		"poison that errors a neighbour": {change: func(f *Flow) { poison(f); f.Queues[0].Errored[4] = metLimit }, want: NothingLost},
		"poison that reorders its key":   {change: func(f *Flow) { poison(f); swap(f, 0, 3) }, want: InOrder},

		"a bad message that is errored":     {change: bad},
		"a bad message that is processed":   {change: func(f *Flow) { bad(f); f.Queues = validRecord().Flows[0].Queues }, want: BadErrored},
		"a bad message sent too late":       {change: func(f *Flow) { bad(f); swap(f, 2, 4) }, want: BadErrored},
		"a bad message sent after a kill":   {change: func(f *Flow) { bad(f); swap(f, 2, 4) }, faults: fault(Kill, 0, 60, 61)},
		"overtaken by a probe at a kill":    {change: overtaken, faults: fault(Kill, 0, 62, 63)},
		"overtaken with no fault":           {change: overtaken, want: NothingLost},
		"a good message that only failed":   {change: func(f *Flow) { f.Deliveries[5].Status = 500 }, want: NothingLost},
		"a probe that failed":               {change: func(f *Flow) { probe(f, 500) }},
		"a message after a probe that hung": {change: func(f *Flow) { probe(f, 0) }, want: InOrder},

		"a key kept over a rename": {change: crossRename, faults: fault(Rename, 0, 66, 70)},
		"a key changed by a rename": {
			change: func(f *Flow) { crossRename(f); f.Deliveries[6].Idempotency = 7 },
			faults: fault(Rename, 0, 66, 70),
			want:   OneIdempotencyKey,
		},
		"a repeat at a rename's kill": {change: one, faults: fault(RenameAtStart, 0, 66, 67)},

		"an exit at a kill":              {change: none, exits: []Exit{exit}, faults: kill},
		"an exit at a rename's kill":     {change: none, exits: []Exit{exit}, faults: fault(RenameAtStart, 0, 66, 67)},
		"an exit after harmless faults":  {change: none, exits: []Exit{exit}, faults: harmless, want: NodesStayUp},
		"an exit before a kill":          {change: none, exits: []Exit{exit}, faults: fault(Kill, 0, 68, 69), want: NodesStayUp},
		"an exit at another node's kill": {change: none, exits: []Exit{exit}, faults: fault(Kill, 1, 66, 67), want: NodesStayUp},
		"an exit in an outage":           {change: none, exits: []Exit{exit}, faults: fault(Restart, 0, 65, 68), want: NodesStayUp},
		"a failed start after a kill":    {change: none, exits: []Exit{exit, failedStart}, faults: kill, want: NodesStayUp},
		"a failed start in an outage":    {change: none, exits: []Exit{failedStart}, faults: fault(Restart, 0, 65, 68)},

		"a repeat with no fault":             {change: one, want: FewRepeats},
		"a repeat after harmless faults":     {change: one, faults: harmless, want: FewRepeats},
		"a repeat for each lane":             {change: func(f *Flow) { again(f, 4, 5) }, faults: kill},
		"a repeat too many":                  {change: func(f *Flow) { again(f, 3, 4, 5) }, faults: kill, want: FewRepeats},
		"a repeat after another node's kill": {change: one, faults: fault(Kill, 2, 66, 67), want: FewRepeats},
		"a repeat long after a kill":         {change: one, faults: fault(Kill, 0, 10, 11), want: FewRepeats},
		"a repeat before a kill":             {change: one, faults: fault(Kill, 0, 71, 72), want: FewRepeats},
		"a repeat after a short freeze":      {change: one, faults: fault(Freeze, 0, 66, 68), want: FewRepeats},
		"a repeat in a long freeze":          {change: one, faults: fault(LongFreeze, 0, 66, 78)},
		"a repeat of a send that hung":       {change: func(f *Flow) { f.Deliveries[5].Hung = true; one(f) }},
		"a repeat of a resent message":       {change: func(f *Flow) { f.Resent = map[int32]int{5: 1}; one(f) }},
		"two repeats of one resend":          {change: func(f *Flow) { f.Resent = map[int32]int{5: 1}; again(f, 5, 5) }, want: FewRepeats},
		// Only the restart explains the third, so one of the first two has to move to the kill.
		"repeats that two faults share": {
			change: func(f *Flow) { f.Deliveries[3].Node = 2; again(f, 4, 5, 3) },
			faults: append(fault(Restart, 0, 65, 66), kill...),
		},
	} {
		r := validRecord()
		r.Faults = c.faults
		r.Exits = c.exits
		r.Purged = c.purged
		c.change(&r.Flows[0])
		want := slices.DeleteFunc([]Guarantee{c.want}, func(c Guarantee) bool { return c == "" })
		if got := Check(r).Violations; !slices.Equal(slices.Collect(maps.Keys(got)), want) {
			t.Errorf("%s: the breaches are %q, want those of %q", name, got, want)
		}
	}
}

func TestCoverageCountsOnlyWhatHappened(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Flow)
		want   Coverage
	}{
		"plain traffic":                 {func(*Flow) {}, Coverage{}},
		"poison":                        {poison, Coverage{Poison: 1}},
		"a bad message":                 {bad, Coverage{Bad: 1}},
		"a body that expanded":          {expand, Coverage{Expanded: 1}},
		"a body in pieces":              {func(f *Flow) { f.Queues[0].InPieces = 1 }, Coverage{InPieces: 1}},
		"a message across a rename":     {crossRename, Coverage{AcrossRename: 1}},
		"a rename between two messages": {func(f *Flow) { f.Deliveries[5].Renames = 1 }, Coverage{}},
	} {
		r := validRecord()
		c.change(&r.Flows[0])
		if got := Check(r).Coverage; got != c.want {
			t.Errorf("%s: the coverage is %+v, want %+v", name, got, c.want)
		}
	}
}

func TestATakeoverLastsUntilAnotherNodeDelivers(t *testing.T) {
	r := validRecord()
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
		early, late, got := Flat(c.series, 3)
		if got != c.want {
			t.Errorf("%s: from %v to %v, flat is %v", name, early, late, got)
		}
	}
}
