package health

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// warningInterval is the least time between two warnings about one thing.
const warningInterval = time.Minute

// A Fault is why something cannot work, and since when.
type Fault struct {
	Cause string
	Since time.Time
}

// A MessageError is a failure of one message. Its text may quote the message.
type MessageError struct {
	// Message is 0 if the message is not stored.
	Message int64
	Reason  string
}

func (e MessageError) Error() string { return e.Reason }

// A Tracker tracks whether something works. An outage logs one warning and one recovery, however many calls
// fail. Something that keeps failing and recovering logs at most one such pair a minute.
type Tracker struct {
	log *slog.Logger
	// downText and upText are the texts of the two lines, and downEvent and upEvent their kinds of event.
	downText, upText, downEvent, upEvent string
	fault                                atomic.Pointer[Fault]

	mu       sync.Mutex
	warned   bool
	warnedAt time.Time
	// doubtedAt is the time of the last doubtful failure, or zero once no such message waits. Until then no recovery is logged.
	doubtedAt time.Time
	// doubtful says that the fault is such a failure.
	doubtful bool
}

// NewDevice returns the health of a device that works.
func NewDevice(log *slog.Logger) *Tracker {
	return &Tracker{
		log:      log,
		downText: "the device is unhealthy", downEvent: "device.unhealthy",
		upText: "the device is healthy again", upEvent: "device.healthy",
	}
}

// Fault returns nil while the thing works.
func (t *Tracker) Fault() *Fault { return t.fault.Load() }

// Set notes a failure, or with nil that the thing works.
func (t *Tracker) Set(err error) { t.SetWithLogKey("cause", err) }

// SetWithLogKey is [Tracker.Set] that logs the error under the given attribute name.
func (t *Tracker) SetWithLogKey(logKey string, err error) {
	if err == nil && t.fault.Load() == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doubtful = false
	if err != nil {
		t.fail(logKey, err)
		return
	}
	t.fault.Store(nil)
	t.announceRecovery()
}

// SetDoubtful records a doubtful failure whose message waits in a queue.
func (t *Tracker) SetDoubtful(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doubtful = true
	t.doubtedAt = time.Now()
	t.fail("reason", err)
}

// IsDoubted reports whether a message may still wait after a doubtful failure.
func (t *Tracker) IsDoubted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.doubtedAt.IsZero()
}

// EndDoubt notes that none of the doubtful failures from before a time still waits.
func (t *Tracker) EndDoubt(before time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.doubtedAt.Before(before) {
		t.doubtedAt = time.Time{}
		t.announceRecovery()
	}
}

// DropDoubtfulFault ends the fault, if it is a doubtful failure.
func (t *Tracker) DropDoubtfulFault() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.doubtful {
		t.doubtful = false
		t.fault.Store(nil)
		t.announceRecovery()
	}
}

// announceRecovery logs the recovery, if a warning was logged and nothing is wrong now. The caller holds mu.
func (t *Tracker) announceRecovery() {
	if t.warned && t.fault.Load() == nil && t.doubtedAt.IsZero() {
		t.warned = false
		t.log.Info(t.upText, "event", t.upEvent)
	}
}

// fail records a fault, and logs a warning if one is due. The caller holds mu.
func (t *Tracker) fail(name string, err error) {
	now := time.Now()
	fault := &Fault{Cause: err.Error(), Since: now}
	attributes := []any{"event", t.downEvent, name, fault.Cause}
	if failure, ok := errors.AsType[MessageError](err); ok && failure.Message != 0 {
		attributes = append(attributes, "message_id", failure.Message)
	}
	if last := t.fault.Load(); last != nil {
		fault.Since = last.Since
	}
	t.fault.Store(fault)
	if !t.warned && now.Sub(t.warnedAt) >= warningInterval {
		t.warned = true
		t.warnedAt = now
		t.log.Warn(t.downText, attributes...)
	}
}

// Forget drops the fault without logging a recovery. It is for a device that no longer runs on this node.
func (t *Tracker) Forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fault.Store(nil)
	t.warned = false
	t.doubtful = false
	t.doubtedAt = time.Time{}
}
