package sqs

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// An intake emits received messages into the channel, and gives each a
// [status]. It does not delete or release them: its caller does.
type intake struct {
	ReceiveOptions
	env devices.Env
	// deletes is true if a message is deleted once it is stored. Otherwise its
	// receipt is saved for sqs-delete.
	deletes bool
	// renewer keeps stored messages hidden until sqs-delete deletes them. It is
	// nil unless stored messages are left in SQS.
	renewer *backlogRenewer
	// hasRejected is set once a message has been rejected.
	hasRejected atomic.Bool
}

func newIntake(r ReceiveOptions, env devices.Env, deletes bool, health *health) *intake {
	in := &intake{ReceiveOptions: r, env: env, deletes: deletes}
	if tracker, ok := env.Receipts.(devices.ReceiptTracker); ok && !deletes {
		in.renewer = newBacklogRenewer(tracker, health)
	}
	return in
}

// mayBlockGroup reports whether a message may be rejected while later messages
// of its FIFO group are in the same receive. SQS would count a receive for
// those too, and would move them to the dead-letter queue with it. The only way
// to prevent that is to receive one message at a time.
func (in *intake) mayBlockGroup(c *client) bool {
	// SQS allows 1 MB, so a lower limit can reject a message. A failure in
	// synchronous mode or an unreadable S3 body can also cause a rejection.
	mayBeTooLarge := in.env.MaxBody > 0 && in.env.MaxBody < devices.MB
	return c.fifo && (in.env.Synchronous || len(in.S3Buckets) > 0 || mayBeTooLarge || in.hasRejected.Load())
}

// emitUndecided emits the batch's undecided messages. It returns an error if the
// channel cannot take some of them now. Those stay undecided.
func (in *intake) emitUndecided(ctx context.Context, b *receivedBatch, emit devices.Emit) error {
	if err := in.saveReceipts(ctx, b); err != nil {
		return err
	}
	var err error
	for err == nil {
		pending := b.indexesWith(undecided)
		if len(pending) == 0 {
			break
		}
		chunk, size := in.nextChunk(b, pending)
		err = in.emitChunk(ctx, b, chunk, size, emit)
	}
	if len(b.indexesWith(rejected)) > 0 {
		in.hasRejected.Store(true)
	}
	return err
}

// nextChunk returns the first pending indexes that fit in one emit, and their
// total size. It always returns at least one.
func (in *intake) nextChunk(b *receivedBatch, pending []int) ([]int, devices.Size) {
	size := in.readLimit(b, pending[0])
	for n := 1; n < len(pending); n++ {
		next := in.readLimit(b, pending[n])
		if size+next > maxEmitBytes {
			return pending[:n], size
		}
		size += next
	}
	return pending, size
}

// readLimit returns how many bytes of a message's body may be read.
func (in *intake) readLimit(b *receivedBatch, i int) devices.Size {
	if slices.Contains(b.oversized, i) {
		return in.env.MaxBody
	}
	return in.expectedSize(b.messages[i], in.env.MaxBody)
}

// emitChunk reserves size bytes of the node's memory budget, emits the messages
// at the given indexes, and sets each one's status from its verdict.
func (in *intake) emitChunk(ctx context.Context, b *receivedBatch, chunk []int, size devices.Size, emit devices.Emit) (emitErr error) {
	reservation, err := in.env.Memory.Take(ctx, size)
	if err != nil {
		return err
	}
	defer reservation.Release()
	indexes, messages, err := in.unpackAll(ctx, b, chunk)
	if err != nil || len(messages) == 0 {
		return err
	}
	size = 0
	for _, m := range messages {
		size += devices.Size(len(m.Body()))
	}
	reservation.Resize(size)
	var accepted, mayBeDropped []string
	verdicts := emit(ctx, messages...)
	for n, v := range verdicts {
		i := indexes[n]
		switch {
		case b.statuses[i] == rejected:
			// An earlier message of its FIFO group was rejected.
		case devices.IsPermanent(v.Err):
			b.markWithGroup(i, rejected)
		case v.Err != nil:
			emitErr = cmp.Or(emitErr, v.Err)
		case in.deletes:
			b.statuses[i] = toDelete
		default:
			b.statuses[i] = leftInSQS
			accepted = append(accepted, b.id(i))
			filtered := v.Reply != nil && v.Reply.Filtered
			if v.Duplicate || filtered {
				mayBeDropped = append(mayBeDropped, b.id(i))
			}
		}
	}
	// With sqs-delete, stored messages normally stay in SQS. Delete those that have
	// already passed sqs-delete, and those that will never reach it. Without
	// sqs-delete, both lists are empty.
	in.markToDeleteIfPassed(ctx, b, accepted)
	in.markToDeleteIfDropped(ctx, b, mayBeDropped)
	return emitErr
}

// unpackAll converts the undecided messages at the given indexes, and returns
// them with their indexes. If a message's S3 bucket is unavailable, the message
// waits. Any other error rejects it. unpackAll stops at a message that needs
// more memory than was reserved for it. It fails only if ctx ends.
func (in *intake) unpackAll(ctx context.Context, b *receivedBatch, chunk []int) (indexes []int, messages []*devices.Message, err error) {
	for _, i := range chunk {
		if b.statuses[i] != undecided {
			continue
		}
		m, err := in.unpackWithRetry(ctx, b, i)
		if err != nil && ctx.Err() != nil {
			return nil, nil, err
		}
		if isTooLarge(err) && in.readLimit(b, i) < in.env.MaxBody {
			b.oversized = append(b.oversized, i)
			break
		}
		if hasClass(err, badBucket) {
			b.markWithGroup(i, waitingForBucket)
			b.bucketErr = err
			continue
		}
		if err != nil {
			in.env.Log.Warn("a message cannot be unpacked, and stays in SQS", "source_id", b.id(i), "reason", err)
			b.markWithGroup(i, rejected)
			continue
		}
		m.Meta[metaMessageID] = devices.Text(b.id(i))
		m.Meta[metaQueue] = devices.Text(b.client.name)
		m.Origin = devices.Origin{Name: origin(b.client), Moved: isDeadLetter(b.messages[i])}
		indexes = append(indexes, i)
		messages = append(messages, m)
	}
	return indexes, messages, nil
}

// unpackWithRetry retries during an outage of S3. Releasing the message instead
// would count toward the redrive limit. It does not retry a fault of one object
// or one bucket.
func (in *intake) unpackWithRetry(ctx context.Context, b *receivedBatch, i int) (*devices.Message, error) {
	for tries := 1; ; tries++ {
		limit := min(in.readLimit(b, i), in.env.MaxBody)
		m, err := in.unpack(ctx, b.client, b.messages[i], limit)
		if !hasClass(err, temporary) && !hasClass(err, unauthenticated) {
			return m, err
		}
		if !backoff.Sleep(ctx, failureBackoff(tries)) {
			return m, err
		}
		if tries > 1 {
			in.env.Health(err)
		}
	}
}

// emitError emits a fault as a message if pass_errors applies to it. It reports
// whether the channel accepted that message.
func (in *intake) emitError(ctx context.Context, emit devices.Emit, err error) bool {
	report := devices.NewMessage(nil)
	if !in.replaceWithError(report, err) {
		return false
	}
	verdicts := emit(ctx, report)
	return verdicts[0].Err == nil
}

func failureBackoff(n int) time.Duration {
	return backoff.Policy{Initial: 200 * time.Millisecond, Max: 15 * time.Second}.Wait(n)
}
