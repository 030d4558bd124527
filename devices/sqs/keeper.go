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
	// firstLook is the longest that the keeper remembers a message before it asks whether that still waits.
	firstLook = 10 * time.Second
	// longestRenewal is what renewals grow to as a message waits, so that a backlog takes few calls.
	longestRenewal = 5 * time.Minute
	// keeperPause is the least time between two rounds, so that their calls are full.
	keeperPause = 100 * time.Millisecond
	// askSize is how many messages one query is about, and keeperCalls how many calls to SQS run at once.
	askSize     = 500
	keeperCalls = 16
	// maxInFlight is about as many messages as SQS hides in one queue.
	maxInFlight = 120_000
)

// A keeper keeps the messages that are left in SQS hidden while they wait in
// Sluice, since each delivery counts toward the redrive limit. It forgets one that
// no longer waits, which then shows again and is deleted or left to the redrive policy.
//
// Its goroutines run until close: one renews, and one for each queue reads its
// open receipts. A nil keeper does nothing.
type keeper struct {
	tracker devices.ReceiptTracker
	health  *health
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	added   chan struct{}

	mu      sync.Mutex
	kept    map[keptID]*kept
	resumed map[string]bool
}

type keptID struct{ queue, message string }

// kept is one hidden message. Once it is in the map, only the renewing goroutine uses it.
type kept struct {
	client     *client
	id, handle string
	// visibility is the least that it is hidden for.
	visibility time.Duration
	// since is when it was received, and due when it is looked at next.
	since, due time.Time
}

func (m *kept) key() keptID { return keptID{m.client.name, m.id} }

func newKeeper(tracker devices.ReceiptTracker, health *health) *keeper {
	k := &keeper{tracker: tracker, health: health, added: make(chan struct{}, 1), kept: map[keptID]*kept{}, resumed: map[string]bool{}}
	k.life, k.end = context.WithCancel(context.Background())
	k.running.Go(k.run)
	return k
}

func (k *keeper) close() {
	if k != nil {
		k.end()
		k.running.Wait()
	}
}

// add takes over the messages of a hold that are left in SQS.
func (k *keeper) add(h *hold) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	due := h.since.Add(min(h.visibility/3, firstLook))
	for _, i := range h.with(left) {
		m := &kept{client: h.client, id: h.id(i), handle: h.handle(i), visibility: h.visibility, since: h.since, due: due}
		k.kept[m.key()] = m
	}
	wake.Nudge(k.added)
}

// resumeOnce is [keeper.resume] at the first call for a queue.
func (k *keeper) resumeOnce(c *client, visibility time.Duration) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.resumed[c.name] {
		return
	}
	if len(k.resumed) == maxClients {
		clear(k.resumed)
	}
	k.resumed[c.name] = true
	k.resume(c, visibility)
}

// resume takes over what was left in a queue before a restart, a reload or a takeover. It does not wait.
func (k *keeper) resume(c *client, visibility time.Duration) {
	if k == nil {
		return
	}
	began := time.Now()
	k.running.Go(func() {
		receipts, _ := k.tracker.Open(k.life, origin(c), maxInFlight) // it fails only once the keeper is closed
		k.mu.Lock()
		defer k.mu.Unlock()
		for _, r := range receipts {
			m := &kept{client: c, id: r.SourceID, handle: r.Handle, visibility: cmp.Or(visibility, fallbackVisibility), since: r.KeptAt}
			if k.kept[m.key()] == nil && m.since.Before(began) && time.Since(m.since) < maxHold {
				k.kept[m.key()] = m
			}
		}
		wake.Nudge(k.added)
	})
}

func (k *keeper) run() {
	for backoff.Sleep(k.life, keeperPause) {
		due, next := k.due()
		for _, messages := range due {
			k.renew(messages)
		}
		if len(due) > 0 {
			continue
		}
		select {
		case <-time.After(time.Until(next)):
		case <-k.added:
		case <-k.life.Done():
		}
	}
}

// due returns the messages that are due, by queue, and when the next of the others is.
func (k *keeper) due() (due map[*client][]*kept, next time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	due, next = map[*client][]*kept{}, now.Add(maxHold)
	for _, m := range k.kept {
		if !m.due.After(now) {
			due[m.client] = append(due[m.client], m)
		} else if m.due.Before(next) {
			next = m.due
		}
	}
	return due, next
}

// renew hides those of one queue's messages anew that still wait.
func (k *keeper) renew(messages []*kept) {
	slices.SortFunc(messages, func(a, b *kept) int { return a.due.Compare(b.due) })
	// A slow database must not make the renewals late.
	asking, cancel := context.WithTimeout(k.life, min(messages[0].visibility/3, firstLook))
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	slots := make(chan struct{}, keeperCalls)
	for some := range slices.Chunk(messages, askSize) {
		for batch := range slices.Chunk(k.stillWaiting(asking, some), maxBatch) {
			slots <- struct{}{}
			calls.Go(func() {
				k.hide(batch)
				<-slots
			})
		}
	}
}

// stillWaiting forgets the messages that no longer wait or can be hidden no
// longer, and returns the others. Without an answer, a message is taken to wait.
func (k *keeper) stillWaiting(ctx context.Context, messages []*kept) (waiting []*kept) {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.id
	}
	ids, err := k.tracker.Waiting(ctx, origin(messages[0].client), ids)
	for _, m := range messages {
		if (err != nil || slices.Contains(ids, m.id)) && time.Since(m.since) < maxHold {
			waiting = append(waiting, m)
		} else {
			k.forget(m)
		}
	}
	return waiting
}

// hide renews the messages of one call.
func (k *keeper) hide(messages []*kept) {
	now := time.Now()
	hidings := make([]hiding, len(messages))
	for i, m := range messages {
		waited := now.Sub(m.since)
		hidings[i] = hiding{m.handle, max(time.Second, extension(max(m.visibility, min(waited/2, longestRenewal)), waited))}
	}
	c := messages[0].client
	ctx, cancel := context.WithTimeout(k.life, c.patience)
	defer cancel()
	errs := c.hide(ctx, hidings)
	if k.life.Err() == nil {
		k.health.handled(errs, messages[0].visibility)
	}
	for i, m := range messages {
		switch {
		case hasClass(errs[i], lostLease):
			k.forget(m)
		case errs[i] != nil:
			m.due = now.Add(min(m.visibility/3, firstLook))
		default:
			m.due = now.Add(hidings[i].time / 3)
		}
	}
}

// forget drops a message, unless a later delivery has taken its place.
func (k *keeper) forget(m *kept) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept[m.key()] == m {
		delete(k.kept, m.key())
	}
}
