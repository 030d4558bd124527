package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	// fallbackVisibility is asked for when the queue's own time-out is zero or
	// may not be read.
	fallbackVisibility = 30 * time.Second
	// visibilityLife is how long the queue's time-out is taken to be unchanged.
	visibilityLife = 5 * time.Minute
	// emitAtStop is how long a stop waits for emit before it gives the messages back.
	emitAtStop = 2 * time.Second
	// minEmptyPoll keeps a server that ignores the wait from being polled flat out.
	minEmptyPoll = 100 * time.Millisecond
)

// A receiver is one loop of receive, emit and settle. It holds at most two
// receives: one that it is storing and one that it is deleting. Several could
// run side by side, as SQS gives a FIFO group to one receive at a time.
type receiver struct {
	*listener
	emit devices.Emit

	visibility   time.Duration
	visibilityAt time.Time
	attemptID    string
	settling     sync.WaitGroup
}

func (r *receiver) run(ctx context.Context) {
	defer r.settling.Wait()
	afterFault := backoff.Policy{Initial: 200 * time.Millisecond, Max: 15 * time.Second}
	afterRefusal := backoff.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
	faults, refusals := 0, 0
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		wait, start := r.config.Wait, time.Now()
		if faults > 0 {
			wait = minWait // so that recovery shows soon on an empty queue too
		}
		messages, err := r.poll(ctx, wait)
		if err != nil {
			faults++
			// One dropped connection or throttled call is not worth an alarm.
			if ctx.Err() == nil && (faults > 1 || !hasClass(err, passing)) {
				r.health.polled(err)
			}
			pause = afterFault.Wait(faults)
			continue
		}
		r.health.polled(nil)
		faults, pause = 0, 0
		switch {
		case len(messages) == 0:
			pause = minEmptyPoll - time.Since(start)
		case r.take(ctx, newestCopies(messages)):
			refusals = 0
		default:
			// Each receive counts toward the redrive limit, so a channel that
			// takes nothing must not race through the backlog.
			refusals++
			pause = afterRefusal.Wait(refusals)
		}
	}
}

// poll makes one receive. A stop does not interrupt it, since SQS could still
// take messages for the abandoned request, and hide them.
func (r *receiver) poll(ctx context.Context, wait time.Duration) ([]types.Message, error) {
	if r.visibility == 0 || time.Since(r.visibilityAt) > visibilityLife {
		visibility, err := r.client.visibility(ctx)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		r.visibility, r.visibilityAt = cmp.Or(visibility, fallbackVisibility), time.Now()
	}
	if r.attemptID == "" {
		r.attemptID = rand.Text()
	}
	// Naming the time-out keeps renewal right even if the queue's has just changed.
	messages, err := r.client.receive(devices.Grace(ctx), poll{wait: wait, visibility: r.visibility, attemptID: r.attemptID})
	if err == nil {
		r.attemptID = ""
	}
	return messages, err
}

// take offers one receive to the channel and settles it. It reports false if
// the channel said "not now" to all of it.
func (r *receiver) take(ctx context.Context, messages []types.Message) bool {
	h := &hold{listener: r.listener, messages: messages, visibility: r.visibility, since: time.Now()}
	var verdicts []devices.Verdict
	h.renewDuring(devices.Grace(ctx), func() {
		verdicts = r.offer(ctx, messages)
		r.settling.Wait()
	})
	if r.client.fifo {
		// Until the delete, the next receive could get nothing of these groups.
		h.settle(ctx, verdicts)
	} else {
		r.settling.Go(func() { h.settle(ctx, verdicts) })
	}
	return slices.ContainsFunc(verdicts, func(v devices.Verdict) bool { return v.Err == nil || devices.IsPermanent(v.Err) })
}

// offer emits the messages. It waits without limit, except during a stop.
func (r *receiver) offer(ctx context.Context, messages []types.Message) []devices.Verdict {
	batch := make([]*devices.Message, len(messages))
	for i, m := range messages {
		batch[i] = toMessage(m, r.client.fifo)
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	emitCtx, cancel := context.WithCancel(devices.Grace(ctx))
	defer cancel()
	watcher.Go(func() {
		select {
		case <-ctx.Done():
			backoff.Sleep(emitCtx, emitAtStop)
			cancel()
		case <-emitCtx.Done():
		}
	})
	return r.emit(emitCtx, batch...)
}

// newestCopies keeps one copy of a message that a receive holds twice: the
// later one, since only the newest handle deletes.
func newestCopies(messages []types.Message) []types.Message {
	unique := make([]types.Message, 0, len(messages))
	for _, m := range messages {
		i := slices.IndexFunc(unique, func(u types.Message) bool {
			return u.MessageId != nil && m.MessageId != nil && *u.MessageId == *m.MessageId
		})
		if i < 0 {
			unique = append(unique, m)
		} else if receiveCount(m) >= receiveCount(unique[i]) {
			unique[i] = m
		}
	}
	return unique
}
