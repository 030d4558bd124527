package sqs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxHold is how long after its receive a message can be kept hidden: SQS's 12
// hours, less a margin, since asking for more than is left is an error.
const maxHold = 12*time.Hour - time.Minute

// A hold is the messages of one receive, while SQS hides them for us.
type hold struct {
	*listener
	messages   []types.Message
	visibility time.Duration
	since      time.Time
}

// renewDuring keeps the messages hidden while work runs. It returns only once
// no renewal is under way, so that none can undo a release.
func (h *hold) renewDuring(ctx context.Context, work func()) {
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
				held = h.renew(ctx, held)
			case <-done:
				return
			}
		}
	})
	work()
}

// renew hides the messages anew, and returns those that are still ours.
func (h *hold) renew(ctx context.Context, held []types.Message) (still []types.Message) {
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
	h.health.handled(errs, h.visibility)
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

// settle deletes the messages that the channel has accepted, and gives back
// the rest: after a backoff, or at once if ctx has ended.
func (h *hold) settle(ctx context.Context, verdicts []devices.Verdict) {
	retry := backoff.Policy{Initial: time.Second, Max: 30 * time.Second}
	var accepted []string
	var refused []hiding
	halted := map[string]time.Duration{} // FIFO groups, with their first refusal's backoff
	for i, m := range h.messages {
		handle := aws.ToString(m.ReceiptHandle)
		wait, behind := halted[groupID(m)]
		if !behind && i < len(verdicts) && verdicts[i].Err == nil {
			accepted = append(accepted, handle)
			continue
		}
		if !behind && ctx.Err() == nil {
			wait = extension(retry.Wait(receiveCount(m)).Round(time.Second), time.Since(h.since))
		}
		if h.client.fifo {
			halted[groupID(m)] = wait
		}
		refused = append(refused, hiding{handle, wait})
	}

	grace := devices.Grace(ctx)
	errs := slices.Concat(h.client.delete(grace, accepted), h.client.hide(grace, refused))
	if grace.Err() == nil {
		h.health.handled(errs, h.visibility)
	}
}
