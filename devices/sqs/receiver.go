package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	// settingsLife is how long the queue's settings are taken to be unchanged.
	settingsLife = 5 * time.Minute
	// emitAtStop is how long a stop waits for emit before it gives the messages back.
	emitAtStop = 2 * time.Second
	// minEmptyPoll keeps a server that ignores the wait from being polled flat out.
	minEmptyPoll = 100 * time.Millisecond
)

// A receiver is one of sqs-listen's loops of receive, emit and settle. It holds
// what it is storing, what it is deleting, and what its [gatherer] has.
// Several keep the order of a FIFO group, as SQS gives it to one receive at a time.
type receiver struct {
	*listener
	emit devices.Emit
	// watch has room for the one receiver that polls a queue which is empty or at fault.
	watch chan struct{}
	aside *setAside

	visibility time.Duration
	settings   queueSettings
	settingsAt time.Time
	attemptID  string
	settling   sync.WaitGroup
	// quick says that the channel took the last messages at once.
	quick atomic.Bool
	// gaveUp says that a stop has waited for the channel in vain, so what was received later goes back unoffered.
	gaveUp bool
}

func (r *receiver) run(ctx context.Context) {
	defer r.settling.Wait()
	g := &gatherer{receiver: r, inbox: make(chan gathered, gatherCount-1)}
	var taking sync.WaitGroup
	taking.Go(func() { g.takeAll(ctx) })
	defer taking.Wait()
	defer close(g.inbox)
	for messages := r.await(ctx); len(messages) > 0; {
		if g.hand(ctx, messages); ctx.Err() != nil {
			return
		}
		// A fault that lasts is met again by the watch, which reports it.
		if messages, _ = r.poll(ctx, r.config.Wait); len(messages) == 0 {
			backoff.Sleep(ctx, r.config.PollInterval)
			messages = r.await(ctx)
		}
	}
}

// await takes its turn at the watch, and polls until there are messages or ctx ends.
func (r *receiver) await(ctx context.Context) []types.Message {
	select {
	case r.watch <- struct{}{}:
		defer func() { <-r.watch }()
	case <-ctx.Done():
		return nil
	}
	faults, emitted := 0, ""
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		wait, start := r.config.Wait, time.Now()
		if faults > 0 {
			wait = minWait // so that recovery shows soon on an empty queue too
		}
		messages, err := r.poll(ctx, wait)
		switch {
		case len(messages) > 0:
			return messages
		case err == nil:
			faults, emitted, pause = 0, "", max(r.config.PollInterval, minEmptyPoll-time.Since(start))
		case ctx.Err() == nil:
			// One dropped connection or throttled call is not worth an alarm.
			if faults++; faults > 1 || !hasClass(err, passing) {
				r.health.polled(err)
			}
			if err.Error() != emitted && r.intake.emitError(ctx, r.emit, err) {
				emitted = err.Error()
			}
			pause = faultWait(faults)
		}
	}
	return nil
}

// poll makes one receive. A stop does not interrupt it, since SQS could still
// take messages for the abandoned request, and hide them.
func (r *receiver) poll(ctx context.Context, wait time.Duration) ([]types.Message, error) {
	count, atRisk := r.config.MaxMessages, r.intake.risksSuccessors(r.client)
	if (r.config.Visibility == 0 || atRisk) && time.Since(r.settingsAt) > settingsLife {
		settings, err := r.client.settings(ctx)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		r.settings, r.settingsAt = settings, time.Now()
	}
	r.visibility = cmp.Or(r.config.Visibility, r.settings.visibility, fallbackVisibility)
	if atRisk && r.settings.redrives {
		count = 1
	}
	if r.attemptID == "" {
		r.attemptID = rand.Text()
	}
	// Naming the time-out keeps renewal right even if the queue's has just changed.
	messages, err := r.client.receive(devices.Grace(ctx), poll{count: count, wait: wait, visibility: r.visibility, attemptID: r.attemptID})
	if err == nil {
		r.attemptID = ""
		r.health.polled(nil)
	}
	return messages, err
}

// take offers messages to the channel and settles them.
func (r *receiver) take(ctx context.Context, messages []types.Message, visibility time.Duration) {
	grace := devices.Grace(ctx)
	h := newHold(r.client, messages, visibility)
	h.renewDuring(grace, r.health, func() {
		offering, cancel := linger(grace, ctx, emitAtStop)
		defer cancel()
		began := time.Now()
		// What the channel cannot take now stays here, since each receive counts toward the redrive limit.
		again := backoff.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
		for tries := 1; !r.gaveUp && r.intake.offer(offering, h, r.emit) != nil; tries++ {
			r.gaveUp = !backoff.Sleep(ctx, again.Wait(tries))
		}
		r.quick.Store(time.Since(began) < quickTake)
		r.settling.Wait()
	})
	waiting := h.splitUnreadable()
	r.intake.keeper.add(h)
	if r.client.fifo {
		// Until the delete, the next receive could get nothing of these groups.
		r.settle(grace, h)
	} else {
		r.settling.Go(func() { r.settle(grace, h) })
	}
	if waiting != nil {
		r.aside.add(ctx, waiting)
	}
}

// settle deletes the finished messages, and gives back those that were not taken.
func (l *listener) settle(ctx context.Context, h *hold) {
	errs := slices.Concat(h.deleteFinished(ctx), l.client.hide(ctx, h.returns(l.config.FailureVisibility)))
	if ctx.Err() == nil {
		l.health.handled(errs, h.visibility)
	}
}
