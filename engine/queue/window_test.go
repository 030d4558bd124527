package queue

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A simulation plays the database, the feeder and the lanes around a window. Each of their steps
// ends where the real code releases the lock. A seeded random choice decides which one runs next.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	w      *window
	now    time.Time
	batch  int

	pending map[int64]record.Ref
	lastID  int64
	// held has the error that holds each key. reread lists the released keys that the window does not know of yet.
	held   map[string]record.Ref
	reread []string
	// stale says that the control state must be read before anything starts.
	stale bool

	offers  []func()
	reading func()
	lanes   []func()
	running map[int64]bool
}

func (sim *simulation) sorted(keep func(record.Ref) bool) (refs []record.Ref) {
	for _, id := range slices.Sorted(maps.Keys(sim.pending)) {
		if keep(sim.pending[id]) {
			refs = append(refs, sim.pending[id])
		}
	}
	return refs
}

func (sim *simulation) store() {
	previous := sim.lastID
	var fresh []*entry
	for range 1 + sim.random.IntN(6) {
		sim.lastID++
		key := []string{"", "a", "a", "a", "b", "c"}[sim.random.IntN(6)]
		sim.pending[sim.lastID] = record.Ref{ID: sim.lastID, Key: key, Size: sim.random.Int32N(10)}
		fresh = append(fresh, &entry{Ref: sim.pending[sim.lastID], item: new(item)})
	}
	last := sim.lastID
	storedHere := sim.random.IntN(4) > 0
	sim.offers = append(sim.offers, func() {
		sim.w.offer(previous, last, fresh, storedHere && !sim.stale && len(sim.held) == 0 && !sim.w.hasParkedRetries)
	})
}

func (sim *simulation) read(r messages.Range) messages.Page {
	refs := sim.sorted(func(ref record.Ref) bool { return ref.ID > r.After && (r.Key == "" || ref.Key == r.Key) })
	page := messages.Page{Through: sim.lastID, More: len(refs) >= r.Limit, Revision: int64(len(sim.reread))}
	if page.More {
		refs = refs[:r.Limit]
		page.Through = refs[r.Limit-1].ID
	}
	for _, ref := range refs {
		if _, held := sim.held[ref.Key]; held || sim.isParked(ref) {
			page.Blocked = true
		} else {
			page.Refs = append(page.Refs, ref)
		}
	}
	return page
}

// isParked reports whether the message, or an earlier one of its key, waits for a retry beyond the horizon.
func (sim *simulation) isParked(ref record.Ref) bool {
	return sim.w.hasParkedRetries && len(sim.sorted(func(other record.Ref) bool {
		ordered := other.ID == ref.ID || (ref.Key != "" && other.Key == ref.Key && other.ID < ref.ID)
		return ordered && sim.isBeyondHorizon(other)
	})) > 0
}

func (sim *simulation) isBeyondHorizon(ref record.Ref) bool {
	return !ref.DueAt.IsZero() && !sim.w.parkedAfter.Covers(ref)
}

func (sim *simulation) readRetries() {
	const limit = 3
	refs := sim.sorted(sim.isBeyondHorizon)
	slices.SortStableFunc(refs, func(a, b record.Ref) int { return a.DueAt.Compare(b.DueAt) })
	sim.reading = func() { sim.w.unpark(refs[:min(len(refs), limit)], limit, sim.now) }
}

func (sim *simulation) feed() {
	if finish := sim.reading; finish != nil {
		sim.reading = nil
		finish()
	} else if sim.stale {
		for _, key := range sim.reread {
			sim.w.reread(key)
		}
		sim.reread = nil
		sim.stale = false
	} else if sim.w.wantsParking() {
		sim.w.park(sim.now)
	} else if sim.w.hasParkedRetries && !sim.w.firstParkedDue.After(sim.now) && sim.w.room() >= 4 && sim.random.IntN(2) == 0 {
		sim.readRetries()
	} else if m, ok := sim.w.nextRefill(); ok {
		page := sim.read(m.Range)
		sim.reading = func() {
			if sim.stale {
				sim.w.updateLists(m.keyQueue)
			} else {
				sim.w.applyRefill(m, page)
			}
		}
	} else if sim.w.mayHaveMore && sim.w.room() >= 4 {
		sim.w.mayHaveMore = false
		after := sim.w.position
		page := sim.read(messages.Range{After: after, Limit: 4})
		sim.reading = func() {
			if sim.stale || after > sim.w.position {
				sim.w.mayHaveMore = true
			} else {
				sim.w.advance(page)
			}
		}
	}
}

// start takes messages as a lane would, checks that they may run, and returns the lane's later steps.
func (sim *simulation) start(lane int, withFailures bool) func() {
	if sim.stale {
		return nil
	}
	taken := sim.w.take(sim.now, sim.batch, 20)
	if taken == nil {
		return nil
	}
	var ready []*entry
	var stillQueued []record.Ref
	var stalled *keyQueue
	for _, e := range taken {
		ref, queued := sim.pending[e.ID]
		if e.item != nil && (!queued || ref.Version != e.Version) {
			sim.t.Fatalf("message %d came from the cache after it had run", e.ID)
		}
		e.Version = ref.Version
		if queued && (e.keyQueue == stalled || !sim.w.isDue(&entry{Ref: ref}, sim.now)) {
			stalled = e.keyQueue
			stillQueued = append(stillQueued, ref)
		} else if queued {
			sim.check(ref, ready)
			ready = append(ready, e)
			sim.running[e.ID] = true
		}
	}
	return func() {
		held := sim.settle(ready, &stillQueued, withFailures)
		sim.lanes[lane] = func() {
			sim.stale = sim.stale || held != nil
			sim.w.finish(taken, stillQueued, held)
			sim.lanes[lane] = nil
		}
	}
}

func (sim *simulation) check(ref record.Ref, batch []*entry) {
	if _, held := sim.held[ref.Key]; held || sim.running[ref.ID] {
		sim.t.Fatalf("message %d started while it was running or its key was held", ref.ID)
	}
	for _, other := range sim.pending {
		ordered := sim.w.strict || (ref.Key != "" && other.Key == ref.Key)
		if ordered && other.ID < ref.ID && !slices.ContainsFunc(batch, func(e *entry) bool { return e.ID == other.ID }) {
			sim.t.Fatalf("message %d of the key %q started ahead of %d", ref.ID, ref.Key, other.ID)
		}
	}
}

func (sim *simulation) settle(ready []*entry, stillQueued *[]record.Ref, withFailures bool) (held []string) {
	stopped := map[string]bool{}
	for _, e := range ready {
		ref := sim.pending[e.ID]
		delete(sim.running, e.ID)
		switch roll := sim.random.IntN(10); {
		case stopped[ref.Key] && ref.Key != "":
			*stillQueued = append(*stillQueued, ref)
		case withFailures && roll == 0:
			const tick = 10 * time.Microsecond
			ref.Version++
			ref.DueAt = sim.now.Add(time.Duration(sim.random.IntN(20)) * tick).Truncate(tick)
			stopped[ref.Key] = true
			sim.pending[e.ID] = ref
			*stillQueued = append(*stillQueued, ref)
		case withFailures && roll == 1 && ref.Key != "" && !sim.w.strict:
			sim.held[ref.Key] = ref
			stopped[ref.Key] = true
			held = append(held, ref.Key)
			delete(sim.pending, e.ID)
		default:
			delete(sim.pending, e.ID)
		}
	}
	return held
}

// release requeues or shelves an error, or asks for everything to be read again.
func (sim *simulation) release(key string) {
	if ref, held := sim.held[key]; held && sim.random.IntN(2) == 0 {
		ref.Version += 2
		sim.pending[ref.ID] = ref
	}
	delete(sim.held, key)
	sim.reread = append(sim.reread, key)
	sim.stale = true
}

func (sim *simulation) step(withFailures bool) {
	sim.now = sim.now.Add(time.Microsecond)
	switch roll := sim.random.IntN(40); {
	case roll < 2 && withFailures:
		sim.store()
	case roll == 2 && withFailures:
		sim.release([]string{"", "a", "b", "c"}[sim.random.IntN(4)])
	case roll < 7 && len(sim.offers) > 0:
		i := sim.random.IntN(len(sim.offers))
		sim.offers[i]()
		sim.offers = slices.Delete(sim.offers, i, i+1)
	case roll < 20:
		sim.feed()
	default:
		if lane := sim.random.IntN(len(sim.lanes)); sim.lanes[lane] != nil {
			sim.lanes[lane]()
		} else {
			sim.lanes[lane] = sim.start(lane, withFailures)
		}
	}
}

func TestTheWindowKeepsOrderAndRunsEveryMessage(t *testing.T) {
	seeds := uint64(400)
	if testing.Short() {
		seeds = 100
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			sim := &simulation{t: t, random: random, now: time.Unix(1, 0), batch: 1 + random.IntN(2)*4, lanes: make([]func(), 1+random.IntN(4)),
				pending: map[int64]record.Ref{}, held: map[string]record.Ref{}, running: map[int64]bool{}}
			sim.w = newWindow(limits{
				strict: len(sim.lanes) == 1, maxEntries: 30, perKey: 8,
				maxSleeping: 1 + random.IntN(4), cacheBytes: 40, maxRunningBytes: 25,
			})
			sim.w.reservedBytes = 40
			for range 1000 {
				sim.step(true)
				if len(sim.w.entries) > 2*sim.w.maxEntries || sim.w.waitingBytes > sim.w.cacheBytes {
					t.Fatalf("the window has %d entries and %d bytes", len(sim.w.entries), sim.w.waitingBytes)
				}
			}
			for range 3000 {
				sim.step(false)
			}
			for _, key := range slices.Sorted(maps.Keys(sim.held)) {
				sim.release(key)
			}
			for range 3000 {
				sim.step(false)
			}
			if w := sim.w; len(sim.pending) > 0 || len(w.entries)+len(w.keyQueues) > 0 || w.waitingBytes != 0 || w.runningBytes != 0 {
				t.Fatalf("%d messages never ran; the window is %+v", len(sim.pending), w)
			}
		})
	}
}

func TestARetryWaitsIfItsKeyWasPausedWhileItRan(t *testing.T) {
	for _, strict := range []bool{false, true} {
		w := newWindow(limits{strict: strict, maxEntries: 30, perKey: 8})
		now := time.Unix(1, 0)
		w.advance(messages.Page{Refs: []record.Ref{{ID: 1, Key: "a"}}, Through: 1})
		taken := w.take(now, 1, 0)

		w.reread("a")
		stopped := messages.Page{Through: 1, Blocked: true}
		if m, ok := w.nextRefill(); ok {
			w.applyRefill(m, stopped)
		} else {
			w.advance(stopped)
		}
		w.finish(taken, []record.Ref{{ID: 1, Key: "a", Version: 1}}, nil)
		if again := w.take(now, 1, 0); len(taken) != 1 || again != nil {
			t.Errorf("strict %t: took %d before the pause and %d after it, want 1 and 0", strict, len(taken), len(again))
		}
	}
}

func TestKeysKeepTheirRotationWhateverOrderTheyFinishIn(t *testing.T) {
	w := newWindow(limits{maxEntries: 100, perKey: 10, maxRunningBytes: 100})
	var page messages.Page
	for id := range int64(8) {
		page.Refs = append(page.Refs, record.Ref{ID: id + 1, Key: fmt.Sprint(id % 4)})
	}
	page.Through = 8
	w.advance(page)
	var lanes [][]*entry
	for range 4 {
		lanes = append(lanes, w.take(time.Now(), 1, 0))
	}
	for _, lane := range []int{2, 0, 3, 1} {
		w.finish(lanes[lane], nil, nil)
	}
	var next []int64
	for _, e := range w.take(time.Now(), 4, 100) {
		next = append(next, e.ID)
	}
	if !slices.Equal(next, []int64{5, 6, 7, 8}) {
		t.Errorf("the next messages are %v", next)
	}
}
