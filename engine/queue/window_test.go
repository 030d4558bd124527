package queue

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// A world plays the database, the feeder and the lanes around a window. Each
// of their steps is cut where the real one lets go of the lock, and a seeded
// choice says whose turn it is.
type world struct {
	t      *testing.T
	random *rand.Rand
	w      *window
	now    time.Time
	batch  int

	pending map[int64]repository.Ref
	lastID  int64
	// held has the error that holds each key, and reread the keys that the owner has not heard of yet.
	held   map[string]repository.Ref
	reread []string
	// stale says that the control must be read before anything starts.
	stale bool

	offers  []func()
	reading func()
	lanes   []func()
	running map[int64]bool
}

func (x *world) sorted(keep func(repository.Ref) bool) (refs []repository.Ref) {
	for _, id := range slices.Sorted(maps.Keys(x.pending)) {
		if keep(x.pending[id]) {
			refs = append(refs, x.pending[id])
		}
	}
	return refs
}

func (x *world) store() {
	previous := x.lastID
	var fresh []*entry
	for range 1 + x.random.IntN(6) {
		x.lastID++
		key := []string{"", "a", "a", "a", "b", "c"}[x.random.IntN(6)]
		x.pending[x.lastID] = repository.Ref{ID: x.lastID, Key: key, Size: x.random.Int32N(10)}
		fresh = append(fresh, &entry{Ref: x.pending[x.lastID], parcel: new(parcel)})
	}
	last, here := x.lastID, x.random.IntN(4) > 0
	x.offers = append(x.offers, func() { x.w.offer(previous, last, fresh, here && !x.stale && len(x.held) == 0 && !x.w.parked) })
}

func (x *world) read(r repository.Range) repository.Page {
	refs := x.sorted(func(ref repository.Ref) bool { return ref.ID > r.After && (r.Key == "" || ref.Key == r.Key) })
	page := repository.Page{Through: x.lastID, More: len(refs) >= r.Limit, Revision: int64(len(x.reread))}
	if page.More {
		refs, page.Through = refs[:r.Limit], refs[r.Limit-1].ID
	}
	for _, ref := range refs {
		if _, held := x.held[ref.Key]; held || x.isParked(ref) {
			page.Stopped = true
		} else {
			page.Refs = append(page.Refs, ref)
		}
	}
	return page
}

// isParked reports whether the message, or an earlier one of its key, waits for a retry beyond the horizon.
func (x *world) isParked(ref repository.Ref) bool {
	return x.w.parked && len(x.sorted(func(other repository.Ref) bool {
		tied := other.ID == ref.ID || ref.Key != "" && other.Key == ref.Key && other.ID < ref.ID
		return tied && x.isBeyondHorizon(other)
	})) > 0
}

func (x *world) isBeyondHorizon(ref repository.Ref) bool {
	return !ref.DueAt.IsZero() && !x.w.horizon.Covers(ref)
}

func (x *world) readRetries() {
	const limit = 3
	refs := x.sorted(x.isBeyondHorizon)
	slices.SortStableFunc(refs, func(a, b repository.Ref) int { return a.DueAt.Compare(b.DueAt) })
	x.reading = func() { x.w.unpark(refs[:min(len(refs), limit)], limit, x.now) }
}

func (x *world) feed() {
	if finish := x.reading; finish != nil {
		x.reading = nil
		finish()
	} else if x.stale {
		for _, key := range x.reread {
			x.w.reread(key)
		}
		x.reread, x.stale = nil, false
	} else if x.w.wantsParking() {
		x.w.park(x.now)
	} else if x.w.parked && !x.w.retryAt.After(x.now) && x.w.room() >= 4 && x.random.IntN(2) == 0 {
		x.readRetries()
	} else if m, ok := x.w.nextMeal(); ok {
		page := x.read(m.Range)
		x.reading = func() {
			if x.stale {
				x.w.list(m.strand)
			} else {
				x.w.feed(m, page)
			}
		}
	} else if x.w.behind && x.w.room() >= 4 {
		x.w.behind = false
		after := x.w.position
		page := x.read(repository.Range{After: after, Limit: 4})
		x.reading = func() {
			if x.stale || after > x.w.position {
				x.w.behind = true
			} else {
				x.w.advance(page)
			}
		}
	}
}

// start takes messages as a lane would, checks that they may run, and returns the lane's later steps.
func (x *world) start(lane int, troubled bool) func() {
	if x.stale {
		return nil
	}
	taken := x.w.take(x.now, x.batch, 20)
	if taken == nil {
		return nil
	}
	var ready []*entry
	var back []repository.Ref
	var stalled *strand
	for _, e := range taken {
		ref, queued := x.pending[e.ID]
		if e.parcel != nil && (!queued || ref.Turn != e.Turn) {
			x.t.Fatalf("message %d came from the cache after it had run", e.ID)
		}
		e.Turn = ref.Turn
		if queued && (e.strand == stalled || !x.w.isDue(&entry{Ref: ref}, x.now)) {
			stalled, back = e.strand, append(back, ref)
		} else if queued {
			x.check(ref, ready)
			ready, x.running[e.ID] = append(ready, e), true
		}
	}
	return func() {
		held := x.settle(ready, &back, troubled)
		x.lanes[lane] = func() {
			x.stale = x.stale || held != nil
			x.w.finish(taken, back, held)
			x.lanes[lane] = nil
		}
	}
}

func (x *world) check(ref repository.Ref, batch []*entry) {
	if _, held := x.held[ref.Key]; held || x.running[ref.ID] {
		x.t.Fatalf("message %d started while it was running or its key was held", ref.ID)
	}
	for _, other := range x.pending {
		tied := x.w.strict || ref.Key != "" && other.Key == ref.Key
		if tied && other.ID < ref.ID && !slices.ContainsFunc(batch, func(e *entry) bool { return e.ID == other.ID }) {
			x.t.Fatalf("message %d of the key %q started ahead of %d", ref.ID, ref.Key, other.ID)
		}
	}
}

func (x *world) settle(ready []*entry, back *[]repository.Ref, troubled bool) (held []string) {
	stopped := map[string]bool{}
	for _, e := range ready {
		ref := x.pending[e.ID]
		delete(x.running, e.ID)
		switch roll := x.random.IntN(10); {
		case stopped[ref.Key] && ref.Key != "":
			*back = append(*back, ref)
		case troubled && roll == 0:
			ref.Turn, ref.DueAt, stopped[ref.Key] = ref.Turn+1, x.now.Add(time.Duration(x.random.IntN(20))*10*time.Microsecond).Truncate(10*time.Microsecond), true
			x.pending[e.ID], *back = ref, append(*back, ref)
		case troubled && roll == 1 && ref.Key != "" && !x.w.strict:
			x.held[ref.Key], stopped[ref.Key], held = ref, true, append(held, ref.Key)
			delete(x.pending, e.ID)
		default:
			delete(x.pending, e.ID)
		}
	}
	return held
}

// release requeues or shelves an error, or asks for everything to be read again.
func (x *world) release(key string) {
	if ref, held := x.held[key]; held && x.random.IntN(2) == 0 {
		ref.Turn += 2
		x.pending[ref.ID] = ref
	}
	delete(x.held, key)
	x.reread, x.stale = append(x.reread, key), true
}

func (x *world) step(troubled bool) {
	x.now = x.now.Add(time.Microsecond)
	switch roll := x.random.IntN(40); {
	case roll < 2 && troubled:
		x.store()
	case roll == 2 && troubled:
		x.release([]string{"", "a", "b", "c"}[x.random.IntN(4)])
	case roll < 7 && len(x.offers) > 0:
		i := x.random.IntN(len(x.offers))
		x.offers[i]()
		x.offers = slices.Delete(x.offers, i, i+1)
	case roll < 20:
		x.feed()
	default:
		if lane := x.random.IntN(len(x.lanes)); x.lanes[lane] != nil {
			x.lanes[lane]()
		} else {
			x.lanes[lane] = x.start(lane, troubled)
		}
	}
}

func TestTheWindowKeepsOrderAndStrandsNothing(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			x := &world{t: t, random: random, now: time.Unix(1, 0), batch: 1 + random.IntN(2)*4, lanes: make([]func(), 1+random.IntN(4)),
				pending: map[int64]repository.Ref{}, held: map[string]repository.Ref{}, running: map[int64]bool{}}
			x.w = newWindow(limits{strict: len(x.lanes) == 1, maxEntries: 30, perStrand: 8, maxSleeping: 1 + random.IntN(4), cacheBytes: 40, maxRunningBytes: 25})
			x.w.spareBytes = 40
			for range 1000 {
				x.step(true)
				if len(x.w.entries) > 2*x.w.maxEntries || x.w.idleBytes > x.w.cacheBytes {
					t.Fatalf("the window has %d entries and %d bytes", len(x.w.entries), x.w.idleBytes)
				}
			}
			for range 3000 {
				x.step(false)
			}
			for _, key := range slices.Sorted(maps.Keys(x.held)) {
				x.release(key)
			}
			for range 3000 {
				x.step(false)
			}
			if w := x.w; len(x.pending) > 0 || len(w.entries)+len(w.strands) > 0 || w.idleBytes != 0 || w.runningBytes != 0 {
				t.Fatalf("%d messages are stranded; the window is %+v", len(x.pending), w)
			}
		})
	}
}

func TestARetryWaitsIfItsKeyWasPausedWhileItRan(t *testing.T) {
	for _, strict := range []bool{false, true} {
		w, now := newWindow(limits{strict: strict, maxEntries: 30, perStrand: 8}), time.Unix(1, 0)
		w.advance(repository.Page{Refs: []repository.Ref{{ID: 1, Key: "a"}}, Through: 1})
		taken := w.take(now, 1, 0)

		w.reread("a")
		stopped := repository.Page{Through: 1, Stopped: true}
		if m, ok := w.nextMeal(); ok {
			w.feed(m, stopped)
		} else {
			w.advance(stopped)
		}
		w.finish(taken, []repository.Ref{{ID: 1, Key: "a", Turn: 1}}, nil)
		if again := w.take(now, 1, 0); len(taken) != 1 || again != nil {
			t.Errorf("strict %t: took %d before the pause and %d after it, want 1 and 0", strict, len(taken), len(again))
		}
	}
}
