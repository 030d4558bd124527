package queue

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// slowAfter is how long a message is in a lane before its reason says what it is doing there.
	slowAfter = time.Second
	// stalledAfter is how long a queue makes no progress before its own reason says so.
	stalledAfter = 3 * time.Second
	// maxSlow is how many slow lanes of a queue are reported.
	maxSlow = 100
)

// stalls gathers what keeps a queue from moving on this node. All versions of a queue share one.
type stalls struct {
	mu sync.Mutex
	// dispatcher is the one at work, which may be that of a version that is being replaced.
	dispatcher *dispatcher
	// waiting are messages of a synchronous queue, which have no row.
	waiting []*repository.Stall
	// failure has lasted from failingSince until failedAt at least.
	failure                repository.Stall
	failingSince, failedAt time.Time
}

// follow reports on a dispatcher until the returned function is called.
func (s *stalls) follow(d *dispatcher) (end func()) {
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
	stall := &repository.Stall{From: 1, Text: text, Cause: cause}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, stall)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiting = slices.DeleteFunc(s.waiting, func(other *repository.Stall) bool { return other == stall })
	}
}

// noteFailure is for something that will be tried again within stalledAfter. It counts as a stall once it repeats.
func (s *stalls) noteFailure(text, cause string) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.failedAt) > 10*stalledAfter {
		s.failingSince = now
	}
	s.failure, s.failedAt = repository.Stall{From: 1, Text: text, Cause: cause}, now
}

// noteDatabase reports a failed use of the database.
func (q *Queue) noteDatabase(err error) {
	q.stalls.noteFailure("The database does not take the queue's work, which is tried again", repository.Cause(err))
	q.Trouble(err)
}

// Stalls returns what this node knows to keep the queue's messages from moving, the most important first.
func (q *Queue) Stalls(now time.Time) (all []repository.Stall) {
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

func (d *dispatcher) stallsAt(now time.Time) (all []repository.Stall) {
	var slow []activity.State
	for _, lane := range d.lanes {
		if s := lane.State(); !s.Since.IsZero() && now.Sub(s.Since) >= slowAfter {
			slow = append(slow, s)
		}
	}
	slices.SortFunc(slow, func(a, b activity.State) int { return a.Since.Compare(b.Since) })

	d.mu.Lock()
	defer d.mu.Unlock()
	stalled := now.Sub(d.settledAt) >= stalledAfter
	for i, s := range slow[:min(len(slow), maxSlow)] {
		stall := repository.Stall{Text: describeLane(s, now)}
		stall.Message, _ = strconv.ParseInt(s.Message, 10, 64) // a lane's messages have ids
		if i == 0 && stalled && now.Sub(s.Since) >= stalledAfter {
			stall.From = 1
		}
		all = append(all, stall)
	}
	if reading := d.feeder.State(); stalled && !reading.Since.IsZero() && now.Sub(reading.Since) >= stalledAfter {
		all = append(all, repository.Stall{From: 1, Text: "The queue has been reading its next messages from the database for " + age(reading.Since, now)})
	}
	if !d.lingering.IsZero() && d.Settings.Batch.Linger >= stalledAfter {
		until := clock(d.lingering.Add(d.Settings.Batch.Linger))
		all = append(all, repository.Stall{From: 1, Text: "The batch is not full, and lingers for more messages until " + until})
	}
	if gap, device := d.Stage.RetryGap(); gap > 0 && (d.window.parked || len(d.window.sleeping) > 1) {
		text := fmt.Sprintf("The device %s keeps failing, so retries are limited to %d a second until a message passes it", device, time.Second/gap)
		all = append(all, repository.Stall{From: 1, Text: text})
	}
	if next := d.window.next; next != nil && (next.blocker != 0 || d.window.rule != 0) {
		text := "The queue's order_by or concurrency has changed, and the messages that were stored before go first"
		if next.blocker != 0 {
			text += fmt.Sprintf("; message %d is one of them, and is paused or holds its key", next.blocker)
		}
		all = append(all, repository.Stall{From: next.id, Text: text})
	}
	return all
}

func describeLane(s activity.State, now time.Time) string {
	text := fmt.Sprintf("Message %s has been in its lane for %s, and is ", s.Message, age(s.Since, now))
	switch {
	case s.Device != "" && s.WaitingFor != "":
		return text + "at the device " + s.Device + ", waiting for " + s.WaitingFor
	case s.Device != "":
		return text + "waiting for the device " + s.Device + " to finish"
	}
	return text + "waiting for " + cmp.Or(s.WaitingFor, "the database")
}

func age(since, now time.Time) string {
	return units.FormatDuration(now.Sub(since).Truncate(time.Second))
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
