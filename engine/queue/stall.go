package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

const (
	// slowAfter is how long a message must be in a lane before it is reported as slow.
	slowAfter = time.Second
	// stalledAfter is how long a queue must make no progress before it is reported as stalled.
	stalledAfter = 3 * time.Second
	// maxSlowLanes is how many slow lanes of a queue are reported.
	maxSlowLanes = 100
	// roomInNextQueue is what a lane waits for while its target is full.
	roomInNextQueue = "room in the next queue"
)

// stalls collects the reasons why a queue makes no progress on this node. All versions of a queue share one.
type stalls struct {
	mu sync.Mutex
	// dispatcher is the running one, or nil. It may belong to a version that is being replaced.
	dispatcher *dispatcher
	// waiting has a stall for each waiting message of a synchronous queue. Those messages are not stored.
	waiting []*cluster.Stall
	// calls has a tracker for each message of a synchronous queue that is in its stage.
	calls       map[*activity.Tracker]struct{}
	callEndedAt time.Time
	// failure is the latest failure. Failures began at failingSince, and the latest was at failedAt.
	failure                cluster.Stall
	failingSince, failedAt time.Time
}

// watch includes a dispatcher's stalls until the returned function is called.
func (s *stalls) watch(d *dispatcher) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatcher = d
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.dispatcher == d {
			s.dispatcher = nil
		}
	}
}

// note lists a synchronous message's stall until the returned function is called.
func (s *stalls) note(text, cause string) (end func()) {
	stall := &cluster.Stall{From: 1, Text: text, Cause: cause}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, stall)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiting = slices.DeleteFunc(s.waiting, func(other *cluster.Stall) bool { return other == stall })
	}
}

// beginCall tracks a synchronous message's run through the stage, until the returned function is called.
func (s *stalls) beginCall() (tracker *activity.Tracker, end func()) {
	tracker = new(activity.Tracker)
	tracker.Set(activity.State{Since: time.Now()})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[*activity.Tracker]struct{}{}
	}
	s.calls[tracker] = struct{}{}
	return tracker, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, tracker)
		s.callEndedAt = time.Now()
	}
}

// recordFailure records a failure that the caller will retry within stalledAfter. It is reported only once it repeats.
func (s *stalls) recordFailure(text, cause string) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.failedAt) > 10*stalledAfter {
		s.failingSince = now
	}
	s.failure = cluster.Stall{From: 1, Text: text, Cause: cause}
	s.failedAt = now
}

// recordDatabaseError reports a failed use of the database.
func (q *Queue) recordDatabaseError(err error) {
	q.stalls.recordFailure("The queue cannot use the database, and keeps trying", repository.Cause(err))
	q.SetDatabaseHealth(err)
}

// Stalls returns the reasons that this node knows why the queue's messages make no progress, the most important first.
func (q *Queue) Stalls(now time.Time) (all []cluster.Stall) {
	s := q.stalls
	s.mu.Lock()
	if now.Sub(s.failedAt) < stalledAfter && s.failedAt.After(s.failingSince) {
		all = append(all, s.failure)
	}
	if len(s.waiting) > 0 {
		all = append(all, *s.waiting[0])
	}
	calls := slices.Collect(maps.Keys(s.calls))
	callEndedAt := s.callEndedAt
	d := s.dispatcher
	s.mu.Unlock()
	slow := slowCalls(calls, now)
	if len(slow) > 0 {
		stall := slowStall(slow[0], now)
		if now.Sub(callEndedAt) >= stalledAfter && now.Sub(stall.Since) >= stalledAfter {
			stall.From = 1
		}
		all = append(all, stall)
	}
	if d == nil {
		return all
	}
	return append(all, d.stallsAt(now)...)
}

// slowCalls returns the states of the trackers whose work has lasted for slowAfter, the oldest first.
func slowCalls(trackers []*activity.Tracker, now time.Time) (slow []activity.State) {
	for _, tracker := range trackers {
		s := tracker.State()
		if !s.Since.IsZero() && now.Sub(s.Since) >= slowAfter {
			slow = append(slow, s)
		}
	}
	slices.SortFunc(slow, func(a, b activity.State) int { return a.Since.Compare(b.Since) })
	return slow
}

func (d *dispatcher) stallsAt(now time.Time) (all []cluster.Stall) {
	slow := slowCalls(d.laneActivity, now)

	d.mu.Lock()
	defer d.mu.Unlock()
	stalled := now.Sub(d.settledAt) >= stalledAfter
	for i, s := range slow[:min(len(slow), maxSlowLanes)] {
		stall := slowStall(s, now)
		if i == 0 && stalled && now.Sub(s.Since) >= stalledAfter {
			stall.From = 1
		}
		all = append(all, stall)
	}
	reading := d.feederActivity.State()
	if stalled && !reading.Since.IsZero() && now.Sub(reading.Since) >= stalledAfter {
		text := "The queue has been reading its next messages from the database for " + formatAge(reading.Since, now)
		all = append(all, cluster.Stall{From: 1, Text: text})
	}
	if !d.lingerSince.IsZero() && d.Settings.Batch.Linger >= stalledAfter {
		until := formatTime(d.lingerSince.Add(d.Settings.Batch.Linger))
		all = append(all, cluster.Stall{Kind: cluster.Planned, From: 1, Text: "The batch is not full, and lingers for more messages until " + until})
	}
	gap, device := d.Stage.RetryGap()
	if gap > 0 && (d.window.hasParkedRetries || len(d.window.sleeping) > 1) {
		text := fmt.Sprintf("The device %s keeps failing, so retries are limited to %d a second until a message passes it",
			device, time.Second/gap)
		all = append(all, cluster.Stall{Kind: cluster.Secondary, From: 1, Text: text})
	}
	if next := d.window.nextSegment; next != nil && (next.blocker != 0 || d.window.segmentRule != 0) {
		text := "The queue's order_by or concurrency has changed, and the messages that were stored before go first"
		if next.blocker != 0 {
			text += fmt.Sprintf("; message %d is one of them, and is paused or holds its key", next.blocker)
		}
		all = append(all, cluster.Stall{Kind: cluster.Secondary, From: next.id, Text: text})
	}
	return all
}

// slowStall describes a message that has been running for long. That of a synchronous queue has no id.
func slowStall(s activity.State, now time.Time) cluster.Stall {
	stall := cluster.Stall{Kind: cluster.SlowCall, Since: s.Since, Device: s.Device, ForRoom: s.WaitingFor == roomInNextQueue}
	subject := "A message"
	if id, err := strconv.ParseInt(s.Message, 10, 64); err == nil {
		stall.Message = id
		subject = "Message " + s.Message
	}
	waiting := "waiting for " + cmp.Or(s.WaitingFor, "the database")
	if s.Device != "" && s.WaitingFor != "" {
		waiting = "at the device " + s.Device + ", " + waiting
	} else if s.Device != "" {
		waiting = "waiting for the device " + s.Device + " to finish"
	}
	stall.Text = fmt.Sprintf("%s has been running for %s, and is %s", subject, formatAge(s.Since, now), waiting)
	return stall
}
