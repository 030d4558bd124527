package sqs

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxHiddenTime is how long after its receive a message can be kept hidden. SQS
// allows 12 hours, and asking for more than remains is an error, so there is a
// margin.
const maxHiddenTime = 12*time.Hour - time.Minute

// A status says what is to be done with a received message.
type status int

const (
	// undecided messages have not been stored yet.
	undecided status = iota
	// leftInSQS messages are stored, and stay in SQS until sqs-delete deletes
	// them.
	leftInSQS
	// toDelete messages are to be deleted from SQS.
	toDelete
	// rejected messages are released to SQS. So are the later messages of their
	// FIFO group.
	rejected
	// waitingForBucket messages wait until their S3 bucket can be read. So do the later
	// messages of their FIFO group.
	waitingForBucket
)

// A receivedBatch is a set of received messages that SQS is hiding from other
// consumers. statuses has one entry for each message.
type receivedBatch struct {
	client     *client
	messages   []types.Message
	statuses   []status
	visibility time.Duration
	receivedAt time.Time
	// oversized has the indexes of the messages whose S3 objects are larger than
	// their senders declared.
	oversized []int
	// bucketErr is why messages wait for their bucket.
	bucketErr error
}

func newReceivedBatch(c *client, messages []types.Message, visibility time.Duration) *receivedBatch {
	return &receivedBatch{client: c, messages: messages, statuses: make([]status, len(messages)), visibility: visibility, receivedAt: time.Now()}
}

// indexesWith returns the indexes of the messages that have a status.
func (b *receivedBatch) indexesWith(s status) (indexes []int) {
	for i := range b.statuses {
		if b.statuses[i] == s {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// allStored reports whether the channel has stored every message.
func (b *receivedBatch) allStored() bool {
	return !slices.ContainsFunc(b.statuses, func(s status) bool { return s != toDelete && s != leftInSQS })
}

// splitOff moves the messages that have a status to a new batch, in which they
// are undecided.
func (b *receivedBatch) splitOff(s status) *receivedBatch {
	rest := &receivedBatch{client: b.client, visibility: b.visibility, receivedAt: b.receivedAt, bucketErr: b.bucketErr}
	var messages []types.Message
	var statuses []status
	for i, m := range b.messages {
		if b.statuses[i] == s {
			rest.messages = append(rest.messages, m)
			rest.statuses = append(rest.statuses, undecided)
		} else {
			messages = append(messages, m)
			statuses = append(statuses, b.statuses[i])
		}
	}
	b.messages = messages
	b.statuses = statuses
	b.oversized = nil
	return rest
}

func (b *receivedBatch) id(i int) string            { return aws.ToString(b.messages[i].MessageId) }
func (b *receivedBatch) receiptHandle(i int) string { return aws.ToString(b.messages[i].ReceiptHandle) }

// markToDelete changes the messages with these ids from leftInSQS to toDelete.
func (b *receivedBatch) markToDelete(ids []string) {
	for _, i := range b.indexesWith(leftInSQS) {
		if slices.Contains(ids, b.id(i)) {
			b.statuses[i] = toDelete
		}
	}
}

// markWithGroup sets the status of a message. On a FIFO queue, the later
// messages of its group that are not stored yet get the same status.
func (b *receivedBatch) markWithGroup(i int, s status) {
	b.statuses[i] = s
	if !b.client.fifo {
		return
	}
	for later := i + 1; later < len(b.statuses); later++ {
		isOpen := b.statuses[later] == undecided || b.statuses[later] == waitingForBucket
		if isOpen && groupID(b.messages[later]) == groupID(b.messages[i]) {
			b.statuses[later] = s
		}
	}
}

// splitWaitingForBucket moves the waitingForBucket messages to a new batch, or
// returns nil. If there are also undecided messages, which may be earlier in the
// same FIFO group, the waiting ones stay and become undecided.
func (b *receivedBatch) splitWaitingForBucket() *receivedBatch {
	if len(b.indexesWith(waitingForBucket)) == 0 || len(b.indexesWith(undecided)) > 0 {
		b.resetWaitingForBucket()
		return nil
	}
	return b.splitOff(waitingForBucket)
}

// resetWaitingForBucket makes the waitingForBucket messages undecided.
func (b *receivedBatch) resetWaitingForBucket() {
	for _, i := range b.indexesWith(waitingForBucket) {
		b.statuses[i] = undecided
	}
}

// renewDuring keeps the messages hidden while work runs.
func (b *receivedBatch) renewDuring(ctx context.Context, health *health, work func()) {
	stop := b.startRenewing(ctx, health)
	defer stop()
	work()
}

// startRenewing keeps the messages hidden until stop is called. stop returns only
// when no renewal is running, so a late renewal cannot undo a release.
func (b *receivedBatch) startRenewing(ctx context.Context, health *health) (stop func()) {
	// Renew after a third of the time-out. If one renewal fails, the next is
	// still in time. Most batches are done before the first, and need no goroutine.
	interval := b.visibility / 3
	done := make(chan struct{})
	ended := make(chan struct{})
	first := time.AfterFunc(interval, func() {
		defer close(ended)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		hidden := b.renew(ctx, health, b.messages)
		for len(hidden) > 0 {
			select {
			case <-ticker.C:
				hidden = b.renew(ctx, health, hidden)
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		prevented := first.Stop()
		if !prevented {
			<-ended
		}
	}
}

// renew extends the messages' visibility time-out, and returns those whose
// receipt handles are still valid.
func (b *receivedBatch) renew(ctx context.Context, health *health, hidden []types.Message) (still []types.Message) {
	extension := extension(b.visibility, time.Since(b.receivedAt))
	if extension == 0 {
		return nil
	}
	changes := make([]visibilityChange, len(hidden))
	for i, m := range hidden {
		changes[i] = visibilityChange{aws.ToString(m.ReceiptHandle), extension}
	}
	// A renewal that hangs must not delay the next one.
	ctx, cancel := context.WithTimeout(ctx, min(max(b.visibility/3, time.Second), b.client.callTimeout))
	defer cancel()
	errs := b.client.changeVisibility(ctx, changes)
	health.recordReceiptErrors(errs, b.visibility)
	for i, err := range errs {
		if !hasClass(err, expiredHandle) {
			still = append(still, hidden[i])
		}
	}
	return still
}

// extension returns the visibility time-out to request for a message that has
// been hidden for some time already. It returns zero if the message cannot be
// hidden any longer.
func extension(visibility, hidden time.Duration) time.Duration {
	return max(0, min(visibility, maxHiddenTime-hidden).Truncate(time.Second))
}

// deleteMarked deletes the toDelete messages, and returns an error or nil for
// each.
func (b *receivedBatch) deleteMarked(ctx context.Context) []error {
	var handles []string
	for _, i := range b.indexesWith(toDelete) {
		handles = append(handles, b.receiptHandle(i))
	}
	return b.client.delete(ctx, handles)
}

// releaseChanges returns the visibility changes that give messages back to SQS. An
// undecided message becomes visible at once. A rejected message becomes visible
// after the fixed time, or after a backoff if fixed is nil. The rejected
// messages of one FIFO group all get the same time.
func (b *receivedBatch) releaseChanges(fixed *time.Duration) (changes []visibilityChange) {
	for _, i := range b.indexesWith(undecided) {
		changes = append(changes, visibilityChange{b.receiptHandle(i), 0})
	}
	retry := backoff.Policy{Initial: time.Second, Max: 30 * time.Second}
	waitByGroup := map[string]time.Duration{}
	for _, i := range b.indexesWith(rejected) {
		wait, groupSeen := waitByGroup[groupID(b.messages[i])]
		if fixed != nil {
			wait = *fixed
		} else if !groupSeen || !b.client.fifo {
			wait = retry.Wait(receiveCount(b.messages[i])).Round(time.Second)
		}
		waitByGroup[groupID(b.messages[i])] = wait
		changes = append(changes, visibilityChange{b.receiptHandle(i), extension(wait, time.Since(b.receivedAt))})
	}
	return changes
}
