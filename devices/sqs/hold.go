package sqs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxHold is how long after its receive a message can be kept hidden: SQS's 12
// hours, less a margin, since asking for more than is left is an error.
const maxHold = 12*time.Hour - time.Minute

// A fate is what has been decided about a received message.
type fate int

const (
	undecided fate = iota
	// left messages are stored, and stay in SQS for sqs-delete.
	left
	// finished messages are to be deleted.
	finished
	// refused messages go back. So do those behind them in their FIFO group.
	refused
	// unreadable messages wait for their S3 bucket to be mended. So do those behind them in their FIFO group.
	unreadable
)

// A hold is the messages of one receive, while SQS hides them for us.
type hold struct {
	client     *client
	messages   []types.Message
	fates      []fate
	visibility time.Duration
	since      time.Time
	// oversized has the places of the messages whose objects in S3 are larger than their senders state.
	oversized []int
	// bucketErr is why messages are unreadable.
	bucketErr error
}

func newHold(c *client, messages []types.Message, visibility time.Duration) *hold {
	return &hold{client: c, messages: messages, fates: make([]fate, len(messages)), visibility: visibility, since: time.Now()}
}

// with returns the places of the messages that have a fate.
func (h *hold) with(f fate) (places []int) {
	for i := range h.fates {
		if h.fates[i] == f {
			places = append(places, i)
		}
	}
	return places
}

// splitOff moves the messages that have a fate to a hold of their own, in which they are undecided.
func (h *hold) splitOff(f fate) *hold {
	rest := &hold{client: h.client, visibility: h.visibility, since: h.since, bucketErr: h.bucketErr}
	var messages []types.Message
	var fates []fate
	for i, m := range h.messages {
		if h.fates[i] == f {
			rest.messages, rest.fates = append(rest.messages, m), append(rest.fates, undecided)
		} else {
			messages, fates = append(messages, m), append(fates, h.fates[i])
		}
	}
	h.messages, h.fates, h.oversized = messages, fates, nil
	return rest
}

func (h *hold) id(i int) string     { return aws.ToString(h.messages[i].MessageId) }
func (h *hold) handle(i int) string { return aws.ToString(h.messages[i].ReceiptHandle) }

// finish decides that the left messages with these ids are to be deleted.
func (h *hold) finish(ids []string) {
	for _, i := range h.with(left) {
		if slices.Contains(ids, h.id(i)) {
			h.fates[i] = finished
		}
	}
}

// stopAt gives a fate to a message, and to the rest of its FIFO group.
func (h *hold) stopAt(i int, f fate) {
	h.fates[i] = f
	for later := i + 1; h.client.fifo && later < len(h.fates); later++ {
		isOpen := h.fates[later] == undecided || h.fates[later] == unreadable
		if isOpen && groupID(h.messages[later]) == groupID(h.messages[i]) {
			h.fates[later] = f
		}
	}
}

// splitUnreadable moves the unreadable messages to a hold of their own, or returns nil.
// They stay with undecided ones, which may be ahead of them in their FIFO group.
func (h *hold) splitUnreadable() *hold {
	if len(h.with(unreadable)) == 0 || len(h.with(undecided)) > 0 {
		h.reopen()
		return nil
	}
	return h.splitOff(unreadable)
}

// reopen makes the unreadable messages undecided.
func (h *hold) reopen() {
	for _, i := range h.with(unreadable) {
		h.fates[i] = undecided
	}
}

// renewDuring keeps the messages hidden while work runs. It returns only once
// no renewal is under way, so that none can undo a release.
func (h *hold) renewDuring(ctx context.Context, health *health, work func()) {
	var renewer sync.WaitGroup
	defer renewer.Wait()
	done := make(chan struct{})
	defer close(done)
	renewer.Go(func() {
		// At a third of the time-out, one renewal can fail and the next be in time.
		ticker := time.NewTicker(h.visibility / 3)
		defer ticker.Stop()
		for held := h.messages; len(held) > 0; {
			select {
			case <-ticker.C:
				held = h.renew(ctx, health, held)
			case <-done:
				return
			}
		}
	})
	work()
}

// renew hides the messages anew, and returns those that are still ours.
func (h *hold) renew(ctx context.Context, health *health, held []types.Message) (still []types.Message) {
	extension := extension(h.visibility, time.Since(h.since))
	if extension == 0 {
		return nil
	}
	hidings := make([]hiding, len(held))
	for i, m := range held {
		hidings[i] = hiding{aws.ToString(m.ReceiptHandle), extension}
	}
	// A renewal that hangs makes way for the next.
	ctx, cancel := context.WithTimeout(ctx, min(max(h.visibility/3, time.Second), h.client.patience))
	defer cancel()
	errs := h.client.hide(ctx, hidings)
	health.handled(errs, h.visibility)
	for i, err := range errs {
		if !hasClass(err, lostLease) {
			still = append(still, held[i])
		}
	}
	return still
}

// extension returns for how long to hide a message that has been held for a
// time already, or zero if it can be hidden no longer.
func extension(visibility, held time.Duration) time.Duration {
	return max(0, min(visibility, maxHold-held).Truncate(time.Second))
}

// deleteFinished deletes the finished messages, and returns an error or nil for each.
func (h *hold) deleteFinished(ctx context.Context) []error {
	var handles []string
	for _, i := range h.with(finished) {
		handles = append(handles, h.handle(i))
	}
	return h.client.delete(ctx, handles)
}

// returns says when each message that goes back is to show again. A refused one
// does after the fixed time, or if that is nil after a backoff, and its FIFO
// group's successors with it. One that is undecided does at once.
func (h *hold) returns(fixed *time.Duration) (hidings []hiding) {
	for _, i := range h.with(undecided) {
		hidings = append(hidings, hiding{h.handle(i), 0})
	}
	retry := backoff.Policy{Initial: time.Second, Max: 30 * time.Second}
	groups := map[string]time.Duration{}
	for _, i := range h.with(refused) {
		wait, behind := groups[groupID(h.messages[i])]
		if fixed != nil {
			wait = *fixed
		} else if !behind || !h.client.fifo {
			wait = retry.Wait(receiveCount(h.messages[i])).Round(time.Second)
		}
		groups[groupID(h.messages[i])] = wait
		hidings = append(hidings, hiding{h.handle(i), extension(wait, time.Since(h.since))})
	}
	return hidings
}
