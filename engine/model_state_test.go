package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

const (
	// modelRemoved is the state of a message that was purged, or given back to its source.
	modelRemoved record.State = "gone"
	// modelAttempts and modelBackoff are every device's retry policy.
	modelAttempts = 3
	modelBackoff  = 10 * time.Millisecond
)

// modelNever is a time far in the future. It dates a change that the engine may not know of yet.
var modelNever = time.Now().AddDate(1, 0, 0)

// A model says what the queues must contain, and checks each call of a device. The operator's steps race with
// the lanes, which may have taken a message already. So each obstacle has a time from which the engine certainly
// knows of it, and each message a time before which no lane can have taken it. A call is a fault only if the
// first is before the second.
type model struct {
	sync.Mutex
	seed   uint64
	queues []*modelQueue
	named  map[string]*modelMessage
	// returned counts the failures that a synchronous queue gave back.
	returned int64
	log      []string
	fault    error
}

type modelQueue struct {
	modelSettings
	name    string
	devices []string
	next    *modelQueue
	// messages are in arrival order.
	messages []*modelMessage
	// paused has the time of each key's pause, and resumed that of its end. The empty key is the queue.
	paused, resumed map[string]time.Time
	// calls has the keys of each call that is under way.
	calls map[*[]string]bool
}

type modelMessage struct {
	name, key string
	queue     *modelQueue
	// state stays Queued through a short delay.
	state record.State
	// position is the index of the device that it goes to next, and body what it must have there.
	position int
	body     string
	failures int
	// sent has its idempotency key for each device, since its last requeue.
	sent    map[string]string
	resends int
	// outcomes gives its outcomes, and is nil for a message that passes everything.
	outcomes *rand.Rand
	// unstored says that a synchronous queue's source is waiting for it, and inFlight that it is in a lane.
	unstored, inFlight bool
	// replaced says that a fix has closed it.
	replaced bool
	// since is a time before which its next attempt was not taken, and due the end of its backoff or delay.
	since, due time.Time
	// queuedAt is when it was certainly queued, and ended is when its last attempt ended.
	queuedAt, ended time.Time
}

func (x *model) note(format string, args ...any) { x.log = append(x.log, fmt.Sprintf(format, args...)) }

func (x *model) fail(format string, args ...any) {
	x.note("FAULT: "+format, args...)
	if x.fault == nil {
		x.fault = fmt.Errorf(format, args...)
	}
}

func (x *model) add(q *modelQueue, name, key string, outcomes *rand.Rand) *modelMessage {
	m := &modelMessage{
		name: name, key: key, queue: q, state: record.Queued, body: name, sent: map[string]string{}, outcomes: outcomes, since: time.Now(),
	}
	q.messages = append(q.messages, m)
	x.named[name] = m
	return m
}

func (m *modelMessage) String() string { return fmt.Sprintf("%s[%s]", m.name, m.key) }

func (m *modelMessage) holds() bool { return m.state == record.Errored && m.queue.hold }

func (m *modelMessage) sharesKey(other *modelMessage) bool { return m.key != "" && m.key == other.key }

// orderedWith returns the messages that keep an order with m: those before it, and all of them.
func (m *modelMessage) orderedWith() (ahead, all []*modelMessage) {
	for _, other := range m.queue.messages {
		if other == m {
			ahead = all
		} else if m.queue.lanes == 1 || m.sharesKey(other) {
			all = append(all, other)
		}
	}
	return ahead, all
}

// pausedAt returns when the message's queue or key was paused, if one is.
func (m *modelMessage) pausedAt() (at time.Time, paused bool) {
	for _, key := range []string{"", m.key} {
		if since, is := m.queue.paused[key]; is && (!paused || since.Before(at)) {
			at = since
			paused = true
		}
	}
	return at, paused
}

// free reports whether the engine must make an attempt at the message.
func (m *modelMessage) free() bool {
	if _, paused := m.pausedAt(); paused || m.state != record.Queued {
		return false
	}
	ahead, _ := m.orderedWith()
	return !slices.ContainsFunc(ahead, (*modelMessage).holds)
}

// obstacle says why the message may not reach its next device now, or is empty.
func (m *modelMessage) obstacle(now time.Time) string {
	q := m.queue
	if now.Before(m.due) {
		return "it is not due"
	}
	if at, paused := m.pausedAt(); paused && (at.Before(m.since) || at.Before(m.due)) {
		return "it is paused"
	}
	ahead, all := m.orderedWith()
	for _, p := range all {
		if p.inFlight {
			return fmt.Sprint(p, " is in flight")
		}
	}
	for _, p := range ahead {
		// Within a batch only a key ties messages together.
		ordered := q.mode != "batch" || m.sharesKey(p)
		_, paused := q.paused[p.key]
		switch {
		case p.holds() && (ordered || p.ended.Before(m.since) || p.ended.Before(m.due)):
			return fmt.Sprint(p, " holds it")
		case p.state != record.Queued || !ordered || !p.queuedAt.Before(m.since):
		case m.unstored && !p.unstored: // a synchronous queue's arrivals keep no order with what was requeued
		case !m.sharesKey(p) && p.key != "" && (paused || !q.resumed[p.key].Before(m.since)):
		case q.mode == "batch" && p.position > m.position && !now.Before(p.due): // it may be in the same batch, a device further on
		default:
			return fmt.Sprint(p, " came first")
		}
	}
	return ""
}

// call is one call of a device.
func (x *model) call(q *modelQueue, device string, messages []*devices.Message) []devices.Result {
	x.Lock()
	defer x.Unlock()
	var keys []string
	for _, given := range messages {
		if given.Key != "" && q.device != "keeper" && slices.Contains(keys, given.Key) {
			x.fail("%s has two messages of the key %s in a call", device, given.Key)
		}
		for other := range q.calls {
			if given.Key != "" && slices.Contains(*other, given.Key) {
				x.fail("%s has the key %s, which another lane has", device, given.Key)
			}
		}
		keys = append(keys, given.Key)
	}
	q.calls[&keys] = true
	if len(q.calls) > q.lanes || len(messages) > modelBatch {
		x.fail("%s has %d messages, in one of %d calls at once", device, len(messages), len(q.calls))
	}
	defer delete(q.calls, &keys)

	results, broken := make([]devices.Result, len(messages)), map[string]bool{}
	for i, given := range messages {
		if !broken[given.Key] {
			results[i] = x.visit(q, device, given)
			broken[given.Key] = given.Key != "" && (results[i].Outcome == devices.Failed || results[i].Outcome == devices.Cancelled)
		}
	}
	return results
}

// visit checks that a message may reach a device now, and gives it an outcome.
func (x *model) visit(q *modelQueue, device string, given *devices.Message) devices.Result {
	name, _, _ := strings.Cut(string(given.Body()), " ")
	m := x.named[name]
	if m == nil || m.queue != q || m.state != record.Queued || q.devices[m.position] != device {
		x.fail("%s got %q, which the model has as %+v", device, given.Body(), m)
		return devices.Filter("unexpected")
	}
	if string(given.Body()) != m.body || given.Key != m.key {
		x.fail("%s got %v as %q with the key %q, want %q", device, m, given.Body(), given.Key, m.body)
	}
	if sent, again := m.sent[device]; again && sent != given.IdempotencyKey {
		x.fail("%s got %v with another idempotency key", device, m)
	}
	if why := m.obstacle(time.Now()); why != "" {
		x.fail("%s got %v, though %s", device, m, why)
	}
	m.sent[device] = given.IdempotencyKey
	m.queuedAt = time.Time{}
	m.inFlight = q.mode != "batch"

	roll := 99
	if m.outcomes != nil {
		// A device takes a while, so that steps and other lanes meet it at work.
		duration := time.Duration(max(0, m.outcomes.IntN(8)-4)) * 2 * time.Millisecond
		x.Unlock()
		time.Sleep(duration)
		x.Lock()
		roll = m.outcomes.IntN(100)
	}
	result := x.decide(m, roll)
	if result.Outcome == devices.Passed {
		given.SetBody([]byte(m.body))
	} else if result.Outcome != devices.Delayed {
		given.SetBody([]byte("a change that must not count"))
	}
	x.note("    %s: %v %s %s -> %s", device, m, result.Outcome, result.Reason, m.state)
	if result.Outcome != devices.Passed || m.state != record.Queued {
		x.endAttempt(m)
	}
	return result
}

// decide turns a roll from 0 to 99 into an outcome, and moves the message as the engine must.
func (x *model) decide(m *modelMessage, roll int) devices.Result {
	now := time.Now()
	switch {
	case roll < 2:
		m.due = now.Add(150 * time.Millisecond)
		return devices.Cancel(errors.New("an outage"))
	case roll < 7:
		m.state = record.Filtered
		return devices.Filter("unwanted")
	case roll < 13:
		m.state = record.Errored
		return devices.Fail(devices.Permanent(errors.New("for good")))
	case roll < 28:
		m.failures++
		if m.failures == modelAttempts {
			m.state = record.Errored
		} else {
			m.due = now.Add(modelBackoff / 2)
		}
		return devices.Fail(errors.New("for now"))
	case roll < 40 && m.unstored:
		m.state = record.Errored
		return devices.Delay(now)
	case roll < 30:
		m.state = record.Delayed
		return devices.Delay(modelNever)
	case roll < 40:
		m.due = now.Add(time.Duration(roll-30) * 8 * time.Millisecond)
		m.queuedAt = modelNever
		return devices.Delay(m.due.Add(time.Millisecond))
	}
	q := m.queue
	m.body += " " + q.devices[m.position]
	m.position++
	m.failures = 0
	if m.position == len(q.devices) {
		m.state = record.Processed
		if q.next != nil {
			m.body = fmt.Sprintf("%s.%d", m.name, m.resends)
			var outcomes *rand.Rand
			if m.outcomes != nil {
				outcomes = rand.New(rand.NewPCG(x.seed, m.outcomes.Uint64()))
			}
			x.add(q.next, m.body, m.key, outcomes)
		}
	}
	return devices.Pass()
}

func (x *model) endAttempt(m *modelMessage) {
	now := time.Now()
	m.inFlight = false
	m.ended = now
	m.since = now
	_, all := m.orderedWith()
	if m.queue.mode != "batch" && !m.unstored {
		for _, other := range all {
			other.since = now
		}
	}
	if m.unstored && m.state == record.Errored {
		m.state = modelRemoved
		x.returned++
		for _, other := range all {
			if other.unstored && other.state == record.Queued && other.sharesKey(m) {
				other.state = modelRemoved
			}
		}
	}
}

// act does an action to a settled message, and reports whether the action applied to it.
func (m *modelMessage) act(action record.Action, fromTop bool) bool {
	switch {
	case action == record.Purge:
		m.state = modelRemoved
	case action == record.Shelve && m.state != record.Errored, m.replaced:
		return false
	case action == record.Shelve:
		m.state = record.Shelved
	default:
		if fromTop || m.state == record.Processed || m.state == record.Filtered {
			m.position = 0
			m.body = m.name
		}
		// The messages behind a held error get no chance to overtake it.
		if !m.holds() {
			m.queuedAt = modelNever
		}
		m.state = record.Queued
		m.failures = 0
		m.since = time.Now()
		m.sent = map[string]string{}
		m.resends++
	}
	return true
}
