package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A window is the part of a queue that its owner keeps in memory. It decides
// which messages run next. It does no I/O and reads no clock.
//
// It has an entry for every queued message up to position, except those of a key that is held,
// paused or parked, and those that a truncated key queue has dropped. It may also have an entry for a
// message that has just left the queue. The lane discovers that when it loads the body.
type window struct {
	limits
	segment // see segment.go
	parking // see parking.go
	// entries has the waiting and the running messages, by id.
	entries map[int64]*entry
	// keyQueues has the key queue of each key. In strict order there is only one, under the empty key.
	keyQueues map[string]*keyQueue
	// ready lists the key queues that may have a message to run, in the order in which they are served.
	ready []*keyQueue
	// takes counts the entries that have been taken.
	takes int64
	// sleeping has the key queues whose first message waits for a retry.
	sleeping alarms
	// needsRefill lists the truncated key queues that have few entries left.
	needsRefill []*keyQueue

	// pacers has a pacer for each job whose messages have started lately: see window_pace.go.
	pacers map[record.Pace]*pacer

	// position is the [record.Ref.Position] up to which the queue has been read. furthest is the highest so far.
	position, furthest int64
	// mayHaveMore says that there may be messages after position.
	mayHaveMore bool
	// firstHold is the position of an errored message that holds the whole queue, or 0. No later message runs.
	firstHold int64

	// waitingBytes is the size of the waiting entries whose bodies are in memory, and runningBytes that of the running ones.
	waitingBytes, runningBytes int64
	// reservedBytes is the memory that is reserved in the node's budget for waitingBytes.
	reservedBytes int64

	// retryGap is the minimum time between two retries, or 0. The next retry may start at nextRetry.
	retryGap  time.Duration
	nextRetry time.Time
}

type limits struct {
	// strict puts all messages in one order, whatever their keys.
	strict bool
	// holdsOnError says that an error stops the later messages of its key queue.
	holdsOnError bool
	// maxEntries limits the entries of the window, and perKey those of one key.
	maxEntries, perKey int
	// maxSleeping is how many key queues may wait for retries before they are parked.
	maxSleeping int
	// cacheBytes limits the bodies that stay in memory after this node has stored them.
	cacheBytes int64
	// readCount and readBytes limit one read of bodies.
	readCount int
	readBytes int64
	// maxRunningBytes limits the total size of the running messages. A larger message runs alone.
	maxRunningBytes int64
}

// An entry is a message in the window.
type entry struct {
	record.Ref
	keyQueue *keyQueue
	// item is nil until the body has been read.
	item *item
	// loading is set while a read of the body is in progress, and is closed when that read ends.
	loading chan struct{}
	running bool
	// countedBytes is what the entry adds to waitingBytes or runningBytes.
	countedBytes int64
	// untouched says that the message is unchanged since it was stored, and is in the window
	// for the first time. So no attempt of it can have been settled.
	untouched bool
	// requeued says that a read found a newer version of the message while this one was running.
	requeued bool
	// returned says that the message has just come back from a lane, and [window.take] has not seen it since.
	// take uses it to keep retryGap between retries.
	returned bool
	// probeTask is set if a lane has taken the message out of order.
	probeTask *probeTask
}

func (e *entry) size() int64 { return int64(e.Size) + int64(e.MetaSize) + int64(e.ProgressSize) }

func newWindow(l limits) *window {
	return &window{
		limits: l, entries: map[int64]*entry{}, keyQueues: map[string]*keyQueue{}, pacers: map[record.Pace]*pacer{}, mayHaveMore: true,
	}
}

func (w *window) isRunning(id int64) bool {
	e := w.entries[id]
	return e != nil && e.running
}

// room returns how many more entries the window may have.
func (w *window) room() int { return w.maxEntries - len(w.entries) }

// advance adds a page of the messages after position. It stops at the first message of another segment.
func (w *window) advance(page messages.Page) {
	from := w.position
	furthest := w.furthest
	end := slices.IndexFunc(page.Refs, func(ref record.Ref) bool { return ref.Position() > from && !w.includes(ref) })
	if end >= 0 {
		first := page.Refs[end]
		w.nextSegment = &boundary{id: first.Position(), rule: w.ruleOf(first)}
		page.Refs = page.Refs[:end]
		page.Through = first.Position() - 1
		page.More = true
	}
	w.moveTo(page.Through)
	w.mayHaveMore = w.mayHaveMore || page.More
	for _, ref := range page.Refs {
		if ref.Position() > from {
			w.admit(&entry{Ref: ref, untouched: ref.Fresh && ref.ID > furthest})
		}
	}
}

func (w *window) moveTo(id int64) {
	w.position = max(w.position, id)
	w.furthest = max(w.furthest, id)
}

// offer adds messages that this node has just stored, with their bodies if there is memory for them.
// Their ids are above previous, and at most last. They are added only if no other message
// can lie between position and them. Otherwise the feeder reads them later.
//
// allowed is false if the control state is out of date, or if any key is paused, held or parked.
func (w *window) offer(previous, last int64, fresh []*entry, allowed bool) {
	if last <= w.position {
		return
	}
	inSegment := w.nextSegment == nil && !slices.ContainsFunc(fresh, func(e *entry) bool { return !w.includes(e.Ref) })
	noGap := previous <= w.position
	// After a rewind, these messages may have run already.
	rewound := w.position < w.furthest
	fits := w.cacheBytes != 0 && len(fresh) <= w.room()
	if !allowed || !inSegment || !noGap || rewound || !fits {
		w.mayHaveMore = true
		return
	}
	from := w.position
	w.moveTo(last)
	for _, e := range fresh {
		if e.ID > from {
			if w.waitingBytes+e.size() > min(w.cacheBytes, w.reservedBytes) {
				e.item = nil
			}
			w.admit(e)
		}
	}
}

// admit adds an entry to its key queue, in order of position. It ignores a message that a later read will return.
func (w *window) admit(e *entry) {
	if known := w.entries[e.ID]; known != nil {
		if known.running && e.Version > known.Version {
			known.requeued = true
		}
		return
	}
	if e.Position() > w.position {
		return
	}
	if !w.includes(e.Ref) {
		w.needsRewind = true
		return
	}
	kq := w.keyQueueOf(e.Key)
	if kq.truncated && e.Position() > kq.truncatedAfter {
		kq.lastDropped = max(kq.lastDropped, e.Position())
		return
	}
	e.keyQueue = kq
	w.entries[e.ID] = e
	if e.item != nil {
		w.countBody(e)
	}
	index, _ := slices.BinarySearchFunc(kq.waiting, e.Position(), func(e *entry, position int64) int {
		return cmp.Compare(e.Position(), position)
	})
	kq.waiting = slices.Insert(kq.waiting, index, e)
	if !w.strict && !kq.wakeAt.IsZero() && index > 0 {
		w.trim(kq, 1) // a sleeping key queue keeps only its first entry
	} else if !w.strict {
		w.trim(kq, w.perKey)
	}
	w.updateLists(kq)
}

// countBody adds a waiting entry's size to waitingBytes.
func (w *window) countBody(e *entry) {
	w.waitingBytes += e.size() - e.countedBytes
	e.countedBytes = e.size()
}

// dropBody frees a waiting entry's body, and subtracts its size from waitingBytes.
func (w *window) dropBody(e *entry) {
	w.waitingBytes -= e.countedBytes
	e.countedBytes = 0
	e.item = nil
	e.loading = nil
}

// reread drops the waiting entries of a key, so that the feeder reads them again. The empty key means all keys.
func (w *window) reread(key string) {
	if w.strict || key == "" {
		w.rewind()
		return
	}
	kq := w.keyQueueOf(key)
	w.drop(kq, 0)
	kq.truncateAfter(0)
	kq.wakeAt = time.Time{}
	kq.rereadWhileRunning = kq.running
	w.updateLists(kq)
}

// removeSettled drops the waiting entries of messages whose results were stored outside the lanes.
func (w *window) removeSettled(settled []*messages.Settlement) {
	touched := map[*keyQueue]bool{}
	for _, done := range settled {
		e := w.entries[done.Ref.ID]
		if e != nil && !e.running && e.Version == done.Ref.Version {
			w.dropBody(e)
			delete(w.entries, e.ID)
			touched[e.keyQueue] = true
		}
	}
	for kq := range touched {
		kq.waiting = slices.DeleteFunc(kq.waiting, func(e *entry) bool { return w.entries[e.ID] != e })
		kq.wakeAt = time.Time{}
		w.updateLists(kq)
	}
	for _, done := range settled {
		if w.hasParkedRetries && done.Ref.Key != "" {
			w.reread(done.Ref.Key) // its later messages may have been parked behind it
		}
	}
}

// rewind drops all waiting entries, so that the feeder reads the queue again from its start.
// The key queues of running entries stay, so that no second message of their keys can start.
func (w *window) rewind() {
	running := map[string]*keyQueue{}
	for _, e := range w.entries {
		if !e.running {
			w.dropBody(e)
			delete(w.entries, e.ID)
			continue
		}
		kq := e.keyQueue
		*kq = keyQueue{key: kq.key, running: true, rereadWhileRunning: true, generation: kq.generation + 1}
		if w.keyQueues[kq.key] == kq {
			running[kq.key] = kq
		}
	}
	for _, p := range w.pacers {
		p.waiting = nil
	}
	w.keyQueues = running
	w.ready = nil
	w.sleeping = nil
	w.needsRefill = nil
	w.toPark = nil
	w.position = 0
	w.mayHaveMore = true
	w.nextSegment = nil
}

// dropWaitingBodies frees the bodies of all waiting entries. They are read again when they are needed.
func (w *window) dropWaitingBodies() {
	for _, e := range w.entries {
		if !e.running {
			w.dropBody(e)
		}
	}
}
