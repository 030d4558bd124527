package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A lane is a goroutine that runs one message at a time, or one batch.
// It commits each result before it starts the next message.
// So after a crash, at most one message or batch for each lane is repeated.
type lane struct {
	*dispatcher
	// ctx ends when the lane must start no more messages.
	ctx context.Context
	// workCtx ends when the lane's devices are interrupted.
	workCtx context.Context
	// settleCtx ends when the lane must stop trying to store results.
	settleCtx context.Context
	tracker   *activity.Tracker
	// usage counts the memory of the output of the lane's devices.
	usage *budget.Usage
}

func newLane(ctx, workCtx, settleCtx context.Context, d *dispatcher, tracker *activity.Tracker) *lane {
	l := &lane{dispatcher: d, ctx: activity.With(ctx, tracker), tracker: tracker}
	l.workCtx, l.usage = d.Budget.LaneOutput.NewUsage(activity.With(workCtx, tracker))
	l.settleCtx = l.usage.Attach(activity.With(settleCtx, tracker))
	return l
}

// run returns when the dispatcher stops, or when a result cannot be stored.
func (l *lane) run() {
	p := prober{l}
	l.recoverProbes.Do(func() {
		l.probesRecovered = p.finishStoredProbes()
	})
	if !l.probesRecovered {
		return
	}
	for {
		taken, throttleGap := l.acquire(l.tracker)
		if taken == nil {
			return
		}
		probes, ok := l.process(taken, throttleGap)
		l.usage.Release()
		if probes != nil {
			ok = p.runRound(probes)
		}
		l.tracker.Set(activity.State{})
		if !ok {
			return
		}
	}
}

// process loads and runs the entries that the lane has taken, and settles their attempts. It reports
// false if the lane must end. It may return a round of probes, which the lane must then run.
//
// throttleGap is the minimum time between two starts, or 0 if the queue is not throttled. If it is
// above 0, the lane has reserved the throttle's next start, and must use or cancel that reservation.
func (l *lane) process(taken []*entry, throttleGap time.Duration) (probes *probeRound, ok bool) {
	memory := l.requestMemory(taken)
	defer memory.Release()
	if !l.awaitMemory(memory, taken, throttleGap) {
		if throttleGap > 0 {
			l.queue.throttle.cancelReservation()
		}
		l.finish(taken, refsOf(taken), nil)
		return nil, l.ctx.Err() == nil
	}

	loaded, notRun, ok := l.load(taken)
	if !ok {
		return nil, false
	}
	release, started := l.start(loaded, throttleGap)
	if !started {
		if l.ctx.Err() != nil {
			return nil, false
		}
		notRun = append(notRun, refsOf(loaded)...)
		loaded = nil
	}

	results, notStarted, err := l.runStage(loaded)
	if err != nil {
		release()
		return nil, false
	}
	stored := l.storeResults(results)
	release()
	if !stored {
		return nil, false
	}
	notRun = append(notRun, notStarted...)
	probes = l.finish(taken, notRun, results)
	return probes, true
}

func refsOf(entries []*entry) []record.Ref {
	refs := make([]record.Ref, len(entries))
	for i, e := range entries {
		refs[i] = e.Ref
	}
	return refs
}

// start waits for the throttle or, in synchronous mode, for a slot, and reports whether the entries may run.
// Call release after they have run.
func (l *lane) start(loaded []*entry, throttleGap time.Duration) (release func(), started bool) {
	nothing := func() {}
	switch {
	case len(loaded) > 0 && l.queue.isSynchronous():
		return l.takeSlot(loaded[0].Key, throttleGap)
	case throttleGap == 0:
		return nothing, true
	case len(loaded) == 0:
		l.queue.throttle.cancelReservation()
		return nothing, true
	}
	return nothing, l.queue.startThrottled(l.ctx, throttleGap)
}

// takeSlot is [lane.start] for a stored message in a synchronous queue, which shares the slots with arriving messages.
func (l *lane) takeSlot(key string, throttleGap time.Duration) (release func(), started bool) {
	if throttleGap > 0 {
		// Avoid a deadlock: a new message may have the slot, and be waiting for the throttle.
		l.queue.throttle.cancelReservation()
	}
	slots := &l.queue.synchronous.slots
	names := slotNames(key, "", "")
	endWait := activity.MarkWaiting(l.ctx, "a free lane, because new messages are using all lanes")
	defer endWait()
	if err := slots.acquire(l.ctx, names); err != nil {
		return func() {}, false
	}
	if err := l.queue.awaitStart(l.ctx); err != nil {
		slots.release(names)
		return func() {}, false
	}
	return func() { slots.release(names) }, true
}

// runStage takes the entries through the stage. notStarted are those that no device has seen, so they have no result.
func (l *lane) runStage(loaded []*entry) (results []*result, notStarted []record.Ref, err error) {
	attempts := make([]*stage.Attempt, len(loaded))
	unexpired := make([]*stage.Attempt, 0, len(loaded))
	for i, e := range loaded {
		expiry := l.queue.expiry(&e.item.row.Progress)
		if !expiry.IsZero() && !expiry.After(time.Now()) {
			attempts[i] = l.queue.expired(e.item)
			continue
		}
		attempts[i] = e.item.beginAttempt(l.Stage)
		attempts[i].Unlabelled = e.OrderRule == record.Unlabelled
		unexpired = append(unexpired, attempts[i])
	}

	switch {
	case len(unexpired) == 0:
	case loaded[0].probeTask != nil:
		if err := (prober{l}).runTask(loaded[0], unexpired[0]); err != nil {
			return nil, nil, err
		}
	case l.Settings.Mode == config.Batched:
		stopping := func() bool { return l.ctx.Err() != nil }
		fitted := l.Stage.RunBatch(l.workCtx, unexpired, loaded[0].item.strict, stopping)
		l.resizeBatches(fitted, len(unexpired))
	default:
		l.Stage.Run(l.workCtx, unexpired[0])
	}

	for i, e := range loaded {
		attempt := attempts[i]
		if attempt.EndedByEngine && len(attempt.Steps) == 0 && !attempt.AtQueue {
			notStarted = append(notStarted, e.Ref)
			continue
		}
		r, err := l.resultOf(e, attempt)
		if err != nil {
			return nil, nil, err
		}
		results = append(results, r)
	}
	return results, notStarted, nil
}

// resultOf returns what is to be stored after an attempt. It fails only when l.settleCtx ends.
func (l *lane) resultOf(e *entry, attempt *stage.Attempt) (r *result, err error) {
	r = &result{Settlement: messages.Settlement{Ref: e.Ref}, item: e.item, attempt: attempt}
	if e.probeTask != nil {
		e.probeTask.attach(r)
	}
	if attempt.AtQueue {
		if err := l.relabel(r); err != nil {
			return nil, err
		}
	}
	r.Progress = l.queue.progress(e.item, attempt)
	r.successors, err = l.queue.prepareHandover(l.settleCtx, attempt, e.ID, e.item.row.OrderRule)
	return r, err
}

// relabel computes the labels of a stored message that has no valid ones. For example, a message that fails
// before the queue is stored without them. After a requeue, it runs the remaining devices before the queue,
// and stops. After relabel, the message waits again under its new key, or is errored.
func (l *lane) relabel(r *result) error {
	attempt := r.attempt
	attempt.Message.ProgramTime = 0 // reset the time that jq and scripts have used
	labels, err := l.queue.intake.labelsOf(l.settleCtx, attempt.Message)
	if labels.ErrorText != "" {
		attempt.EndedByEngine = false
		attempt.Message.Key = r.Ref.Key
		l.Stage.Fail(attempt, l.Stage.Queue, labels.ErrorText)
		return err
	}
	r.Relabels = true
	r.Ref.Key = attempt.Message.Key
	r.Ref.OrderRule = l.queue.rule
	r.Fields = labels.Fields
	return err
}
