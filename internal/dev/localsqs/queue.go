package localsqs

import (
	"container/list"
	"crypto/rand"
	"fmt"
	"time"
)

type state int

const (
	visible state = iota
	delayed
	inFlight
	removed
)

type message struct {
	*content
	id  string
	seq uint64 // its position in the queue's order of arrival
	// source is the ARN of the queue that it came from, if it is a dead letter.
	source string

	state     state
	receives  int
	visibleAt time.Time

	sentAt, arrivedAt           time.Time
	firstReceivedAt, receivedAt time.Time

	heap      *messageHeap
	heapIndex int
	arrival   *list.Element
	group     *group // nil on a standard queue
	inGroup   *list.Element
}

// A group is one FIFO message group. It is locked while any of its messages is in flight.
type group struct {
	messages list.List
	inFlight int
}

// A queue stores messages so that an operation on one takes logarithmic time
// in the size of the backlog. Callers of its methods hold the server's lock.
type queue struct {
	name string
	// token distinguishes this queue's receipt handles from those of other queues.
	token string
	settings
	createdAt, modifiedAt time.Time

	// now is the time of the current operation; see advance.
	now      time.Time
	lastSeq  uint64
	bySeq    map[uint64]*message
	arrivals list.List
	groups   map[string]*group
	counts   [removed]int
	// ready has what a receive may take next: every visible message of a
	// standard queue, or the first of each unlocked group.
	ready messageHeap
	// hidden has the delayed and in-flight messages, by when they become visible.
	hidden messageHeap

	sent     expiringMap[sendResult]
	attempts expiringMap[[]lease]
	changed  chan struct{} // nil unless a poll waits
	// moves are the tasks that have emptied it, newest first.
	moves []moveTask
}

func newQueue(name string, s settings) *queue {
	now := time.Now()
	return &queue{
		name: name, token: rand.Text(), settings: s, createdAt: now, modifiedAt: now, now: now,
		bySeq:  map[uint64]*message{},
		groups: map[string]*group{},
		ready:  messageHeap{less: func(a, b *message) bool { return a.seq < b.seq }},
		hidden: messageHeap{less: func(a, b *message) bool { return a.visibleAt.Before(b.visibleAt) }},
	}
}

// advance updates q.now, removes expired messages, and makes due messages visible.
// Every operation calls it first, so the server needs no timers.
func (q *queue) advance() {
	q.now = time.Now()
	for {
		oldest := first(&q.arrivals)
		if oldest == nil || q.now.Sub(oldest.arrivedAt) < q.seconds(retentionPeriod) {
			break
		}
		q.remove(oldest)
	}
	for {
		next := q.hidden.top()
		if next == nil || next.visibleAt.After(q.now) {
			break
		}
		q.setState(next, visible)
	}
	q.sent.expire(q.now)
	q.attempts.expire(q.now)
}

// add appends a message that is in no queue. It becomes visible after delay.
func (q *queue) add(m *message, delay time.Duration) {
	q.lastSeq++
	m.seq = q.lastSeq
	m.arrivedAt = q.now
	m.state = removed // so that setState subtracts it from no count
	q.bySeq[m.seq] = m
	m.arrival = q.arrivals.PushBack(m)
	if q.fifo() {
		if q.groups[m.groupID] == nil {
			q.groups[m.groupID] = new(group)
		}
		m.group = q.groups[m.groupID]
		m.inGroup = m.group.messages.PushBack(m)
	}
	q.hide(m, delayed, delay)
}

// hide puts m in state s for d, or makes it visible at once if d is zero.
func (q *queue) hide(m *message, s state, d time.Duration) {
	if d == 0 {
		s = visible
	}
	m.leaveHeap()
	m.visibleAt = q.now.Add(d)
	q.setState(m, s)
}

func (q *queue) remove(m *message) {
	delete(q.bySeq, m.seq)
	q.arrivals.Remove(m.arrival)
	if g := m.group; g != nil {
		g.messages.Remove(m.inGroup)
		if g.messages.Len() == 0 {
			delete(q.groups, m.groupID)
		}
	}
	q.setState(m, removed)
}

// setState changes m's state, and keeps the counts, heaps and group locks consistent with it.
func (q *queue) setState(m *message, s state) {
	q.count(m, -1)
	m.state = s
	q.count(m, +1)
	m.leaveHeap()
	switch {
	case s == delayed || s == inFlight:
		q.hidden.add(m)
	case s == visible && m.group == nil:
		q.ready.add(m)
	}
	if g := m.group; g != nil {
		if head := first(&g.messages); head != nil && head.state == visible {
			head.leaveHeap()
			if g.inFlight == 0 {
				q.ready.add(head)
			}
		}
	}
	q.wake()
}

func (q *queue) count(m *message, n int) {
	if m.state != removed {
		q.counts[m.state] += n
	}
	if m.state == inFlight && m.group != nil {
		m.group.inFlight += n
	}
}

// watch returns a channel that is closed at the queue's next change.
func (q *queue) watch() <-chan struct{} {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return q.changed
}

func (q *queue) wake() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// successor returns the next message of m's group if it is visible, or nil.
func (m *message) successor() *message {
	if m.group == nil || m.inGroup.Next() == nil {
		return nil
	}
	if next := m.inGroup.Next().Value.(*message); next.state == visible {
		return next
	}
	return nil
}

func first(messages *list.List) *message {
	if e := messages.Front(); e != nil {
		return e.Value.(*message)
	}
	return nil
}

// newID returns a random UUID.
func newID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6] = b[6]&0x0f | 0x40 // version 4
	b[8] = b[8]&0x3f | 0x80 // the standard variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// sequenceNumber has 20 digits, as in SQS, so that a client which parses it
// as a 64-bit integer fails here too.
func (m *message) sequenceNumber() string { return fmt.Sprintf("2%019d", m.seq) }
