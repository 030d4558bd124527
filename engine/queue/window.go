package queue

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// A window is the part of a queue that its owner holds in memory, and decides
// what runs next. It does no I/O and reads no clock.
//
// It holds every queued message up to position, except those of a key that is
// held, paused or parked, and those that a spilled strand has left in the database.
// It may also hold one that has just been settled; loading finds that out.
type window struct {
	limits
	segment
	parking
	entries map[int64]*entry
	// strands has the strand of each key. In strict order there is one, for the empty key.
	strands  map[string]*strand
	ready    []*strand
	sleeping alarms
	// hungry are the spilled strands that are running low.
	hungry []*strand

	// position is the id up to which the queue has been read, and furthest the highest it has been.
	position, furthest int64
	// ceiling, unless 0, is an error that holds the whole queue: nothing beyond it runs.
	ceiling int64
	// behind says that there may be messages beyond position.
	behind bool
	// idleBytes and runningBytes are the sizes of the bodies in memory that wait, and that run.
	idleBytes, runningBytes int64
	// spareBytes is what the node's budget has lent for idleBytes.
	spareBytes int64
	// retryGap, unless 0, is the least time between two retries. The next may start at nextRetry.
	retryGap  time.Duration
	nextRetry time.Time
}

type limits struct {
	// strict puts all messages in one order, whatever their keys.
	strict bool
	// entries caps the window, and perStrand what one key may have of it.
	maxEntries, perStrand int
	// maxSleeping is how many strands may wait for retries before they are parked.
	maxSleeping int
	cacheBytes  int64
	// readCount and readBytes cap one read of bodies.
	readCount int
	readBytes int64
	// maxRunningBytes caps what the lanes hold together. One message above it goes alone.
	maxRunningBytes int64
}

// An entry is a message in the window.
type entry struct {
	repository.Ref
	strand *strand
	// parcel is nil until the body has been read.
	parcel *parcel
	// loading is closed when the read that is to bring the parcel ends.
	loading chan struct{}
	running bool
	// weight is what the entry adds to idleBytes or runningBytes.
	weight int64
	// untouched says that the message is as it was stored, and has never been in the window before, so nothing can have settled it.
	untouched bool
	// again says that a read met a later turn of the message while this one ran.
	again bool
	// returned says that the message is back from a lane, and has not been looked at since.
	returned bool
	// task is set for a message that a lane has taken out of its turn.
	task *probeTask
}

func (e *entry) size() int64 { return int64(e.Size) + int64(e.MetaSize) + int64(e.Extra) }

// A strand is messages that must run one after another.
type strand struct {
	key     string
	waiting []*entry
	running bool
	// doubted says that the strand was read again while it ran, so its key may have been paused.
	doubted bool
	// listed says that the strand is in ready, and alarm is its time in sleeping.
	listed bool
	alarm  time.Time

	// A spilled strand has left its messages beyond after in the database. missed is the highest of them seen.
	spilled       bool
	after, missed int64
	starving      bool
	// spills rises whenever after moves back, which outdates a read under way.
	spills int
}

func newWindow(l limits) *window {
	return &window{limits: l, entries: map[int64]*entry{}, strands: map[string]*strand{}, behind: true}
}

// room is how many more entries may come from beyond position.
func (w *window) room() int { return w.maxEntries - len(w.entries) }

// advance takes in a page that was read from position on.
func (w *window) advance(page repository.Page) {
	from, furthest := w.position, w.furthest
	if i := slices.IndexFunc(page.Refs, func(ref repository.Ref) bool { return ref.ID > from && !w.includes(ref) }); i >= 0 {
		first := page.Refs[i]
		w.next = &boundary{id: first.ID, rule: w.ruleOf(first)}
		page.Refs, page.Through, page.More = page.Refs[:i], first.ID-1, true
	}
	w.moveTo(page.Through)
	w.behind = w.behind || page.More
	for _, ref := range page.Refs {
		if ref.ID > from {
			w.admit(&entry{Ref: ref, untouched: ref.Untouched && ref.ID > furthest})
		}
	}
}

func (w *window) moveTo(id int64) {
	w.position = max(w.position, id)
	w.furthest = max(w.furthest, id)
}

// offer is the arrival cache. It takes in messages that this node has just
// stored, with ids above previous and up to last, if they provably continue
// the position. Otherwise they wait to be read.
func (w *window) offer(previous, last int64, fresh []*entry, allowed bool) {
	if last <= w.position {
		return
	}
	allowed = allowed && w.next == nil && !slices.ContainsFunc(fresh, func(e *entry) bool { return !w.includes(e.Ref) })
	if !allowed || w.cacheBytes == 0 || previous > w.position || w.position < w.furthest || len(fresh) > w.room() {
		w.behind = true
		return
	}
	from := w.position
	w.moveTo(last)
	for _, e := range fresh {
		if e.ID > from {
			if w.idleBytes+e.size() > min(w.cacheBytes, w.spareBytes) {
				e.parcel = nil
			}
			w.admit(e)
		}
	}
}

// admit puts a message in its place, unless a later read is going to bring it.
func (w *window) admit(e *entry) {
	if known := w.entries[e.ID]; known != nil {
		known.again = known.again || known.running && e.Turn > known.Turn
		return
	}
	if e.ID > w.position {
		return
	}
	if !w.includes(e.Ref) {
		w.mixed = true
		return
	}
	s := w.strandOf(e.Key)
	if s.spilled && e.ID > s.after {
		s.missed = max(s.missed, e.ID)
		return
	}
	e.strand, w.entries[e.ID] = s, e
	if e.parcel != nil {
		w.hold(e)
	}
	place, _ := slices.BinarySearchFunc(s.waiting, e.ID, func(e *entry, id int64) int { return cmp.Compare(e.ID, id) })
	s.waiting = slices.Insert(s.waiting, place, e)
	if !w.strict && !s.alarm.IsZero() && place > 0 {
		w.trim(s, 1)
	} else if !w.strict {
		w.trim(s, w.perStrand)
	}
	w.list(s)
}

func (w *window) strandOf(key string) *strand {
	if w.strict {
		key = ""
	} else if key == "" {
		return new(strand)
	}
	s := w.strands[key]
	if s == nil {
		s = &strand{key: key}
		w.strands[key] = s
	}
	return s
}

// hold counts a waiting entry's body as being in memory, and release undoes that.
func (w *window) hold(e *entry) {
	w.idleBytes += e.size() - e.weight
	e.weight = e.size()
}

func (w *window) release(e *entry) {
	w.idleBytes -= e.weight
	e.weight, e.parcel, e.loading = 0, nil, nil
}

// trim leaves all but a strand's first n messages to the database.
func (w *window) trim(s *strand, n int) {
	if len(s.waiting) <= n {
		return
	}
	s.spill(s.waiting[n].ID - 1)
	s.missed = max(s.missed, s.waiting[len(s.waiting)-1].ID)
	w.drop(s, n)
}

func (s *strand) spill(after int64) {
	s.spilled, s.after = true, after
	s.spills++
}

func (w *window) drop(s *strand, n int) {
	for _, e := range s.waiting[n:] {
		w.release(e)
		delete(w.entries, e.ID)
	}
	clear(s.waiting[n:])
	s.waiting = s.waiting[:n]
}

// reread forgets what waits of a key, so that the database has the last word
// on it. The empty key stands for all.
func (w *window) reread(key string) {
	if w.strict || key == "" {
		w.rewind()
		return
	}
	s := w.strandOf(key)
	w.drop(s, 0)
	s.spill(0)
	s.alarm, s.doubted = time.Time{}, s.running
	w.list(s)
}

// forget drops the waiting entries of messages that were settled outside the lanes.
func (w *window) forget(settled []*repository.Settlement) {
	touched := map[*strand]bool{}
	for _, s := range settled {
		if e := w.entries[s.Ref.ID]; e != nil && !e.running && e.Turn == s.Ref.Turn {
			w.release(e)
			delete(w.entries, e.ID)
			touched[e.strand] = true
		}
	}
	for s := range touched {
		s.waiting = slices.DeleteFunc(s.waiting, func(e *entry) bool { return w.entries[e.ID] != e })
		s.alarm = time.Time{}
		w.list(s)
	}
	for _, s := range settled {
		if w.parked && s.Ref.Key != "" {
			w.reread(s.Ref.Key) // its later messages may have been parked behind it
		}
	}
}

func (w *window) rewind() {
	running := map[string]*strand{}
	for _, e := range w.entries {
		if s := e.strand; !e.running {
			w.release(e)
			delete(w.entries, e.ID)
		} else if *s = (strand{key: s.key, running: true, doubted: true, spills: s.spills + 1}); w.strands[s.key] == s {
			running[s.key] = s
		}
	}
	w.strands, w.ready, w.sleeping, w.hungry = running, nil, nil, nil
	w.position, w.behind, w.next, w.toPark = 0, true, nil, nil
}

// list files a strand that has changed: to be run, to be fed, or to be forgotten.
func (w *window) list(s *strand) {
	if s.spilled && !s.starving && s.alarm.IsZero() && len(s.waiting) <= w.lowWater() {
		s.starving, w.hungry = true, append(w.hungry, s)
	}
	switch {
	case s.running:
	case len(s.waiting) == 0:
		if !s.spilled && w.strands[s.key] == s {
			delete(w.strands, s.key)
		}
	case !s.listed && (s.alarm.IsZero() || !s.alarm.Equal(s.waiting[0].DueAt)):
		s.listed, s.alarm, w.ready = true, time.Time{}, append(w.ready, s)
	}
}

// lowWater is the length at which a spilled strand is fed. A full window feeds only the empty.
func (w *window) lowWater() int {
	if w.room() <= 0 {
		return 0
	}
	return w.perStrand / 2
}

// A meal is a read for one spilled strand.
type meal struct {
	strand *strand
	spills int
	repository.Range
}

// nextMeal returns the next read that a spilled strand needs, if one does.
func (w *window) nextMeal() (meal, bool) {
	for len(w.hungry) > 0 {
		s := w.hungry[0]
		w.hungry, s.starving = w.hungry[1:], false
		if s.spilled && len(s.waiting) < w.perStrand {
			limit := min(w.perStrand-len(s.waiting), max(w.room(), w.perStrand/8))
			return meal{s, s.spills, repository.Range{Key: s.key, After: s.after, Limit: limit}}, true
		}
	}
	return meal{}, false
}

// feed takes in the page that was read for a meal.
func (w *window) feed(m meal, page repository.Page) {
	s := m.strand
	if s.spills == m.spills {
		s.after = page.Through
		// A key that is stopped will be read again when it is let go.
		s.spilled = !page.Stopped && (page.More && page.Through < w.position || s.missed > page.Through)
		running := s.running
		s.running = true // so that it is filed once, when it is whole
		for _, ref := range page.Refs {
			w.admit(&entry{Ref: ref})
		}
		s.running = running
	}
	w.list(s)
}

// An alarm is a strand whose first message is not due yet.
type alarm struct {
	at     time.Time
	strand *strand
}

type alarms []alarm

var _ heap.Interface = (*alarms)(nil)

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
