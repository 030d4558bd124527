package queue

import (
	"cmp"
	"fmt"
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
)

// stalls collects the reasons why a queue makes no progress on this node. All versions of a queue share one.
type stalls struct {
	mu sync.Mutex
	// dispatcher is the running one, or nil. It may belong to a version that is being replaced.
	dispatcher *dispatcher
	// waiting has a stall for each waiting message of a synchronous queue. Those messages are not stored.
	waiting []*cluster.Stall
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
	d := s.dispatcher
	s.mu.Unlock()
	if d == nil {
		return all
	}
	return append(all, d.stallsAt(now)...)
}

func (d *dispatcher) stallsAt(now time.Time) (all []cluster.Stall) {
	var slow []activity.State
	for _, lane := range d.laneActivity {
		if s := lane.State(); !s.Since.IsZero() && now.Sub(s.Since) >= slowAfter {
			slow = append(slow, s)
		}
	}
	slices.SortFunc(slow, func(a, b activity.State) int { return a.Since.Compare(b.Since) })

	d.mu.Lock()
	defer d.mu.Unlock()
	stalled := now.Sub(d.settledAt) >= stalledAfter
	for i, s := range slow[:min(len(slow), maxSlowLanes)] {
		stall := cluster.Stall{Text: describeLane(s, now)}
		stall.Message, _ = strconv.ParseInt(s.Message, 10, 64) // a lane's messages have ids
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
		all = append(all, cluster.Stall{From: 1, Text: "The batch is not full, and lingers for more messages until " + until})
	}
	gap, device := d.Stage.RetryGap()
	if gap > 0 && (d.window.hasParkedRetries || len(d.window.sleeping) > 1) {
		text := fmt.Sprintf("The device %s keeps failing, so retries are limited to %d a second until a message passes it",
			device, time.Second/gap)
		all = append(all, cluster.Stall{From: 1, Text: text})
	}
	if next := d.window.nextSegment; next != nil && (next.blocker != 0 || d.window.segmentRule != 0) {
		text := "The queue's order_by or concurrency has changed, and the messages that were stored before go first"
		if next.blocker != 0 {
			text += fmt.Sprintf("; message %d is one of them, and is paused or holds its key", next.blocker)
		}
		all = append(all, cluster.Stall{From: next.id, Text: text})
	}
	return all
}

func describeLane(s activity.State, now time.Time) string {
	text := fmt.Sprintf("Message %s has been in its lane for %s, and is ", s.Message, formatAge(s.Since, now))
	switch {
	case s.Device != "" && s.WaitingFor != "":
		return text + "at the device " + s.Device + ", waiting for " + s.WaitingFor
	case s.Device != "":
		return text + "waiting for the device " + s.Device + " to finish"
	}
	return text + "waiting for " + cmp.Or(s.WaitingFor, "the database")
}
