package queue

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// lanePatience is how often a lane that waits for room looks whether it is in the way of others.
	lanePatience = 500 * time.Millisecond
	// The wait before a message without a lane tries a full target again.
	firstRoomWait   = 100 * time.Millisecond
	longestRoomWait = 3 * time.Second
)

func fullReason(q *Queue) string { return "the queue " + q.Address() + " is full" }

var fullReasonPattern = regexp.MustCompile(`^the queue [\w-]+/[\w-]+ is full$`)

// IsFullReason reports whether a waiting message's reason is that a queue has no room for it.
func IsFullReason(reason string) bool { return fullReasonPattern.MatchString(reason) }

// A deferral is a result whose hand-over has to wait.
type deferral struct {
	*result
	// saved is what is stored of it meanwhile. It has come past its sends, so none is repeated whatever happens.
	saved *result
}

// record returns true once the results are durable. A result whose target
// stays full becomes that of a message that waits. It gives up when the lease
// is lost, or when recording ends.
func (d *dispatcher) record(ctx, recording context.Context, results []*result) bool {
	deferred := map[*result]deferral{}
	for shared := true; ; shared = false {
		err := d.recordOnce(recording, results, deferred, shared)
		full, isFull := errors.AsType[repository.FullError](err)
		if !isFull {
			return err == nil && d.handOnAll(ctx, recording, results, deferred) == nil
		}
		// A shared commit is refused for the sake of any of its lanes, so each then tries by itself.
		if !shared {
			d.deferFor(full.Queue, results, deferred)
		}
	}
}

func (d *dispatcher) recordOnce(ctx context.Context, results []*result, deferred map[*result]deferral, shared bool) error {
	if len(deferred) > 0 {
		results = slices.Clone(results)
	}
	for i, r := range results {
		if waiting, is := deferred[r]; is {
			results[i] = waiting.saved
		} else if err := r.next.blocked(); err != nil {
			return err
		}
	}
	return d.settle(ctx, results, shared)
}

// deferFor defers the results that are bound for a full queue, and those that must not pass them.
func (d *dispatcher) deferFor(full repository.QueueID, results []*result, deferred map[*result]deferral) {
	keys, targets := map[string]bool{}, map[repository.QueueID]bool{}
	for _, r := range results {
		_, known := deferred[r]
		fullTarget := r.next.find(func(id repository.QueueID) bool { return id == full })
		switch {
		case r.next == nil:
			continue
		case known:
		case fullTarget != nil:
			deferred[r] = deferral{r, d.saveUnhanded(r, fullReason(fullTarget))}
		case keys[r.Ref.Key], r.parcel.strict && r.next.find(func(id repository.QueueID) bool { return targets[id] }) != nil:
			deferred[r] = deferral{r, d.saveUnhanded(r, "")}
		default:
			continue
		}
		keys[r.Ref.Key] = r.Ref.Key != ""
		for target := range r.next {
			targets[target.ID] = true
		}
	}
}

// saveUnhanded returns a result as it stood before its hand-over. With a reason it waits for a while before its next try.
func (d *dispatcher) saveUnhanded(r *result, reason string) *result {
	t := r.try.Unhanded(reason)
	if reason != "" {
		t.Cancels = r.parcel.stored.Cancels + 1
		t.DueAt = time.Now().Add(backoff.Policy{Initial: firstRoomWait, Max: longestRoomWait}.Wait(int(t.Cancels)))
	}
	return &result{Settlement: repository.Settlement{Ref: r.Ref, Progress: d.progress(r.parcel, t), Probe: r.Probe}}
}

// handOnAll records the deferred results, in order, as their targets get room.
// From the first that the lane does not wait for, they become what was saved of them.
func (d *dispatcher) handOnAll(ctx, recording context.Context, results []*result, deferred map[*result]deferral) error {
	if len(deferred) == 0 {
		return nil
	}
	// Half of the lanes stay free for messages that are bound elsewhere.
	hasChoice := !results[0].parcel.strict && slices.ContainsFunc(d.Stage.Devices, func(d stage.Device) bool { return d.Branch != nil })
	others := d.waitingLanes.Add(1) - 1
	defer d.waitingLanes.Add(-1)
	waits := !hasChoice || int(others) < d.Settings.Concurrency/2

	came := time.Now()
	for _, r := range results {
		waiting, is := deferred[r]
		if !is {
			continue
		}
		if waits {
			err := d.handOn(ctx, recording, came, waiting, hasChoice)
			if err != nil && !errors.Is(err, devices.ErrFull) {
				return err
			}
			waits = err == nil
		}
		if !waits {
			*r = *waiting.saved
		}
	}
	return nil
}

// handOn records a deferred result when its targets have room. It fails with [devices.ErrFull] if the lane should do something else.
func (d *dispatcher) handOn(ctx, recording context.Context, came time.Time, waiting deferral, hasChoice bool) error {
	defer activity.Wait(recording, "room in the next queue")()
	patient, giveUp := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer giveUp()
		for backoff.Sleep(patient, lanePatience) {
			if hasChoice || d.isInTheWay(recording, waiting.saved) {
				return
			}
		}
	}()
	defer func() {
		giveUp()
		<-watched
	}()
	waiting.Ref.Turn++
	return waiting.next.whenRoom(patient, came, func() error { return d.settle(recording, []*result{waiting.result}, false) })
}

// isInTheWay reports whether a lane that waits for room should let go of its
// message: that has expired, an operator has asked something, or others need its memory.
func (d *dispatcher) isInTheWay(ctx context.Context, saved *result) bool {
	if expiry := d.expiry(&saved.Progress); !expiry.IsZero() && time.Now().After(expiry) {
		return true
	}
	large := devices.Size(saved.Ref.Size)+budget.UsageOf(ctx).Kept() > budget.Small
	if large && d.Budget.LanesWait() {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.control.Paused || slices.Contains(d.control.Wishes, saved.Ref.ID)
}

// find returns a wanted one of the targets, or nil.
func (h handover) find(wanted func(repository.QueueID) bool) *Queue {
	for target := range h {
		if wanted(target.ID) {
			return target.Queue
		}
	}
	return nil
}
