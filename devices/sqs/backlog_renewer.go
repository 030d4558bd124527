package sqs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
)

const (
	// maxCheckDelay is the longest time before a new message is first checked, or
	// a failed renewal is repeated. It also limits the database queries.
	maxCheckDelay = 10 * time.Second
	// maxExtension is the limit to which extensions grow as a message waits. Long
	// extensions keep the number of calls low for a large backlog.
	maxExtension = 5 * time.Minute
	// roundPause is the shortest time between two rounds, so that their calls
	// have full batches.
	roundPause = 100 * time.Millisecond
	// idsPerQuery is how many messages one database query checks.
	// renewalConcurrency is how many calls to SQS run at once.
	idsPerQuery        = 500
	renewalConcurrency = 16
	// maxInFlight is roughly SQS's limit on the hidden messages of one queue.
	maxInFlight = 120_000
)

// A backlogRenewer is for messages that are stored in Sluice and left in SQS
// for sqs-delete. It keeps them hidden while they wait in a Sluice queue,
// because each redelivery would count toward the redrive limit. It forgets a
// message that no longer waits. SQS then delivers that message again, and it is
// deleted or left to the redrive policy.
//
// One goroutine renews until close. Another, for each queue, loads the open
// receipts. The methods of a nil backlogRenewer do nothing.
type backlogRenewer struct {
	tracker devices.ReceiptTracker
	health  *health
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	added   chan struct{}

	mu      sync.Mutex
	tracked map[trackedID]*trackedMessage
	resumed map[string]bool
}

type trackedID struct{ queue, message string }

// A trackedMessage is one hidden message. Once it is in the map, only the
// renewal round that has it uses it.
type trackedMessage struct {
	client     *client
	id, handle string
	// visibility is the shortest extension.
	visibility time.Duration
	// due is when the message is next checked and renewed.
	receivedAt, due time.Time
}

func (m *trackedMessage) key() trackedID { return trackedID{m.client.name, m.id} }

func newBacklogRenewer(tracker devices.ReceiptTracker, health *health) *backlogRenewer {
	r := &backlogRenewer{
		tracker: tracker,
		health:  health,
		added:   make(chan struct{}, 1),
		tracked: map[trackedID]*trackedMessage{},
		resumed: map[string]bool{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(r.run)
	return r
}

func (r *backlogRenewer) close() {
	if r != nil {
		r.cancel()
		r.running.Wait()
	}
}

// add takes over a batch's leftInSQS messages.
func (r *backlogRenewer) add(b *receivedBatch) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	due := b.receivedAt.Add(min(b.visibility/3, maxCheckDelay))
	for _, i := range b.indexesWith(leftInSQS) {
		m := &trackedMessage{client: b.client, id: b.id(i), handle: b.receiptHandle(i), visibility: b.visibility, receivedAt: b.receivedAt, due: due}
		r.tracked[m.key()] = m
	}
	wake.Signal(r.added)
}

// resumeOnce calls [backlogRenewer.resume] the first time that it sees a queue.
func (r *backlogRenewer) resumeOnce(c *client, visibility time.Duration) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resumed[c.name] {
		return
	}
	if len(r.resumed) == maxClients {
		clear(r.resumed)
	}
	r.resumed[c.name] = true
	r.resume(c, visibility)
}

// resume takes over, in the background, the messages that were left in a queue
// before a restart, a reload or a takeover.
func (r *backlogRenewer) resume(c *client, visibility time.Duration) {
	if r == nil {
		return
	}
	began := time.Now()
	r.running.Go(func() {
		receipts, _ := r.tracker.Open(r.ctx, origin(c), maxInFlight) // it fails only after close
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, receipt := range receipts {
			m := &trackedMessage{client: c, id: receipt.SourceID, handle: receipt.Handle, visibility: cmp.Or(visibility, fallbackVisibility), receivedAt: receipt.KeptAt}
			if r.tracked[m.key()] == nil && m.receivedAt.Before(began) && time.Since(m.receivedAt) < maxHiddenTime {
				r.tracked[m.key()] = m
			}
		}
		wake.Signal(r.added)
	})
}

func (r *backlogRenewer) run() {
	for backoff.Sleep(r.ctx, roundPause) {
		due, next := r.due()
		for _, messages := range due {
			r.renew(messages)
		}
		if len(due) > 0 {
			continue
		}
		select {
		case <-time.After(time.Until(next)):
		case <-r.added:
		case <-r.ctx.Done():
		}
	}
}

// due returns the messages that are due, by queue, and the time when the next
// message will be due.
func (r *backlogRenewer) due() (due map[*client][]*trackedMessage, next time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	due = map[*client][]*trackedMessage{}
	next = now.Add(maxHiddenTime)
	for _, m := range r.tracked {
		if !m.due.After(now) {
			due[m.client] = append(due[m.client], m)
		} else if m.due.Before(next) {
			next = m.due
		}
	}
	return due, next
}

// renew extends the visibility time-out of the messages that still wait. All
// are from one queue.
func (r *backlogRenewer) renew(messages []*trackedMessage) {
	slices.SortFunc(messages, func(a, b *trackedMessage) int { return a.due.Compare(b.due) })
	// A slow database must not make the renewals late.
	queryCtx, cancel := context.WithTimeout(r.ctx, min(messages[0].visibility/3, maxCheckDelay))
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	slots := make(chan struct{}, renewalConcurrency)
	for some := range slices.Chunk(messages, idsPerQuery) {
		waiting := r.stillWaiting(queryCtx, some)
		for batch := range slices.Chunk(waiting, maxBatch) {
			slots <- struct{}{}
			calls.Go(func() {
				r.renewBatch(batch)
				<-slots
			})
		}
	}
}

// stillWaiting returns the messages that still wait in Sluice and can still be
// hidden. It forgets the others. If the query fails, all messages count as
// waiting.
func (r *backlogRenewer) stillWaiting(ctx context.Context, messages []*trackedMessage) (waiting []*trackedMessage) {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.id
	}
	ids, err := r.tracker.Waiting(ctx, origin(messages[0].client), ids)
	for _, m := range messages {
		waits := err != nil || slices.Contains(ids, m.id)
		if waits && time.Since(m.receivedAt) < maxHiddenTime {
			waiting = append(waiting, m)
		} else {
			r.forget(m)
		}
	}
	return waiting
}

// renewBatch renews up to [maxBatch] messages in one call, and sets when each
// is due again.
func (r *backlogRenewer) renewBatch(messages []*trackedMessage) {
	now := time.Now()
	changes := make([]visibilityChange, len(messages))
	for i, m := range messages {
		waited := now.Sub(m.receivedAt)
		wanted := max(m.visibility, min(waited/2, maxExtension))
		changes[i] = visibilityChange{m.handle, max(time.Second, extension(wanted, waited))}
	}
	c := messages[0].client
	ctx, cancel := context.WithTimeout(r.ctx, c.callTimeout)
	defer cancel()
	errs := c.changeVisibility(ctx, changes)
	if r.ctx.Err() == nil {
		r.health.recordReceiptErrors(errs, messages[0].visibility)
	}
	for i, m := range messages {
		switch {
		case hasClass(errs[i], expiredHandle):
			r.forget(m)
		case errs[i] != nil:
			m.due = now.Add(min(m.visibility/3, maxCheckDelay))
		default:
			m.due = now.Add(changes[i].timeout / 3)
		}
	}
}

// forget stops tracking a message, unless a later delivery has replaced it in
// the map.
func (r *backlogRenewer) forget(m *trackedMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tracked[m.key()] == m {
		delete(r.tracked, m.key())
	}
}
