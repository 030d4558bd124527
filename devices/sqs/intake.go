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

const (
	minWait       = time.Second
	defaultWait   = 5 * time.Second
	maxWait       = 20 * time.Second
	maxVisibility = 12 * time.Hour
	// fallbackVisibility is asked for when the queue's own time-out is zero or
	// may not be read.
	fallbackVisibility = 30 * time.Second
	// offerBytes is the most that is emitted at once. Only bodies from S3 can bring a receive above it.
	offerBytes = 10 * devices.MB
)

// Receiving holds the settings that sqs-listen and sqs-receive share.
type Receiving struct {
	Wait              time.Duration  `yaml:"wait" doc:"How long one receive waits for messages, from 1s to 20s."`
	FailureVisibility *time.Duration `yaml:"failure_visibility" doc:"How long a message that failed or was refused stays hidden, from 0s to 12h. By default it is 1s, doubling with each receive up to 30s."`
	ErrorOption
	Payload
}

// receivingProblems also checks the device's visibility time-out, which may be unset.
func (r Receiving) receivingProblems(visibility time.Duration) problems {
	p := r.payloadProblems()
	p.checkSeconds("wait", r.Wait, minWait, maxWait)
	if visibility != 0 {
		p.checkSeconds("visibility", visibility, time.Second, maxVisibility)
	}
	if r.FailureVisibility != nil {
		p.checkSeconds("failure_visibility", *r.FailureVisibility, 0, maxVisibility)
	}
	return p
}

// An intake takes received messages into the channel, and decides their fates.
type intake struct {
	Receiving
	env devices.Env
	// deletes says that a stored message is finished. Otherwise its receipt is kept for sqs-delete.
	deletes bool
	// keeper is nil unless stored messages are left in SQS.
	keeper *keeper
	// hasRefused is set once a message has been refused.
	hasRefused atomic.Bool
}

func newIntake(r Receiving, env devices.Env, deletes bool, health *health) *intake {
	in := &intake{Receiving: r, env: env, deletes: deletes}
	if tracker, ok := env.Receipts.(devices.ReceiptTracker); ok && !deletes {
		in.keeper = newKeeper(tracker, health)
	}
	return in
}

// risksSuccessors reports whether a message may be refused with later ones of its FIFO
// group in the same receive. SQS counts a receive for those each time, and moves them
// to the dead-letter queue with it. Only receiving one message at a time prevents that.
func (in *intake) risksSuccessors(c *client) bool {
	lowLimit := in.env.MaxBody > 0 && in.env.MaxBody < devices.MB
	return c.fifo && (in.env.Synchronous || len(in.S3Buckets) > 0 || lowLimit || in.hasRefused.Load())
}

// offer emits the undecided messages. It returns why some still are, if they are.
func (in *intake) offer(ctx context.Context, h *hold, emit devices.Emit) (notNow error) {
	if err := in.keepReceipts(ctx, h); err != nil {
		return err
	}
	for rest := h.with(undecided); len(rest) > 0 && notNow == nil; rest = h.with(undecided) {
		n, size := 1, in.roomFor(h, rest[0])
		for ; n < len(rest); n++ {
			next := in.roomFor(h, rest[n])
			if size+next > offerBytes {
				break
			}
			size += next
		}
		notNow = in.offerSome(ctx, h, rest[:n], size, emit)
	}
	if len(h.with(refused)) > 0 {
		in.hasRefused.Store(true)
	}
	return notNow
}

// roomFor returns the most that is read of a message's body.
func (in *intake) roomFor(h *hold, i int) devices.Size {
	if slices.Contains(h.oversized, i) {
		return in.env.MaxBody
	}
	return in.expectedSize(h.messages[i], in.env.MaxBody)
}

// offerSome emits the messages at some places, once the node has room for their size.
func (in *intake) offerSome(ctx context.Context, h *hold, some []int, size devices.Size, emit devices.Emit) (notNow error) {
	room, err := in.env.Memory.Take(ctx, size)
	if err != nil {
		return err
	}
	defer room.Release()
	places, batch, err := in.unpackAll(ctx, h, some)
	if err != nil || len(batch) == 0 {
		return err
	}
	size = 0
	for _, m := range batch {
		size += devices.Size(len(m.Body()))
	}
	room.Resize(size)
	var accepted, mayBeDropped []string
	for n, v := range emit(ctx, batch...) {
		switch i := places[n]; {
		case h.fates[i] == refused:
		case devices.IsPermanent(v.Err):
			h.stopAt(i, refused)
		case v.Err != nil:
			notNow = cmp.Or(notNow, v.Err)
		case in.deletes:
			h.fates[i] = finished
		default:
			h.fates[i] = left
			accepted = append(accepted, h.id(i))
			if v.Duplicate || v.Reply != nil && v.Reply.Filtered {
				mayBeDropped = append(mayBeDropped, h.id(i))
			}
		}
	}
	in.finishPassed(ctx, h, accepted)
	in.finishDropped(ctx, h, mayBeDropped)
	return notNow
}

// keepReceipts stores the handles before sqs-delete can look for them, and
// finishes the messages that have passed it.
func (in *intake) keepReceipts(ctx context.Context, h *hold) error {
	if in.deletes {
		return nil
	}
	places := h.with(undecided)
	receipts := make([]devices.Receipt, len(places))
	for n, i := range places {
		receipts[n] = devices.Receipt{SourceID: h.id(i), Handle: h.handle(i)}
	}
	if err := in.env.Receipts.Keep(ctx, origin(h.client), receipts); err != nil {
		return err
	}
	for n, i := range places {
		if receipts[n].Done {
			h.fates[i] = finished
		}
	}
	return nil
}

// origin is what a queue's source ids and receipts are kept under. The name is all
// that two devices are sure to agree on. SQS's message ids tell namesakes apart, since a
// message keeps its id only in a dead-letter queue, which is in the same account and region.
func origin(c *client) string { return "sqs:" + c.name }

// passedOrigin is where sqs-delete notes the messages that have passed it before they were stored.
func passedOrigin(c *client) string { return "sqs-passed:" + c.name }

// finishPassed finishes those of the accepted messages that have passed sqs-delete in a synchronous queue.
func (in *intake) finishPassed(ctx context.Context, h *hold, ids []string) {
	if !in.env.Synchronous || len(ids) == 0 {
		return
	}
	notes, err := in.env.Receipts.Find(ctx, passedOrigin(h.client), ids)
	if err != nil {
		return // the next redelivery asks again
	}
	var passed []string
	for _, note := range notes {
		if note.Done {
			passed = append(passed, note.SourceID)
		}
	}
	if len(passed) > 0 {
		_ = in.env.Receipts.Finish(ctx, origin(h.client), passed) // the note stands in for this at a redelivery
		h.finish(passed)
	}
}

// finishDropped finishes those of the accepted messages that will never reach
// sqs-delete. It asks only after the emit, as a part of a split that failed in
// a synchronous queue is in no trace.
func (in *intake) finishDropped(ctx context.Context, h *hold, ids []string) {
	if len(ids) == 0 {
		return
	}
	dropped, _ := in.env.Receipts.Dropped(ctx, ids) // without an answer, the next redelivery asks again
	h.finish(dropped)
}

// unpackAll makes the channel's messages of the undecided among some, and refuses
// those that cannot be read, unless that is their bucket's fault. It stops at one that needs more room than was
// taken for it. It fails only if ctx ends.
func (in *intake) unpackAll(ctx context.Context, h *hold, some []int) (places []int, batch []*devices.Message, err error) {
	for _, i := range some {
		if h.fates[i] != undecided {
			continue
		}
		m, err := in.unpackPatiently(ctx, h, i)
		if err != nil && ctx.Err() != nil {
			return nil, nil, err
		}
		if isTooLarge(err) && in.roomFor(h, i) < in.env.MaxBody {
			h.oversized = append(h.oversized, i)
			break
		}
		if hasClass(err, badBucket) {
			h.stopAt(i, unreadable)
			h.bucketErr = err
			continue
		}
		if err != nil {
			in.env.Log.Warn("a message cannot be unpacked, and stays in SQS", "source_id", h.id(i), "reason", err)
			h.stopAt(i, refused)
			continue
		}
		m.Meta[metaMessageID], m.Meta[metaQueue] = devices.Text(h.id(i)), devices.Text(h.client.name)
		m.Origin = devices.Origin{Name: origin(h.client), Moved: isDeadLetter(h.messages[i])}
		places, batch = append(places, i), append(batch, m)
	}
	return places, batch, nil
}

// unpackPatiently waits out an outage of S3, since each receive counts toward
// the redrive limit. It does not wait on the fault of one object or one bucket.
func (in *intake) unpackPatiently(ctx context.Context, h *hold, i int) (*devices.Message, error) {
	for tries := 1; ; tries++ {
		m, err := in.unpack(ctx, h.client, h.messages[i], min(in.roomFor(h, i), in.env.MaxBody))
		if !hasClass(err, passing) && !hasClass(err, unauthenticated) || !backoff.Sleep(ctx, faultWait(tries)) {
			return m, err
		}
		if tries > 1 {
			in.env.Health(err)
		}
	}
}

// emitError emits the report of a fault, if pass_errors is about it, and says whether that was accepted.
func (in *intake) emitError(ctx context.Context, emit devices.Emit, err error) bool {
	report := devices.NewMessage(nil)
	return in.asMessage(report, err) && emit(ctx, report)[0].Err == nil
}

func faultWait(n int) time.Duration {
	return backoff.Policy{Initial: 200 * time.Millisecond, Max: 15 * time.Second}.Wait(n)
}

// linger returns a context that ends with parent, or a time after ctx has.
func linger(parent, ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(ctx, func() {
		backoff.Sleep(lingering, d)
		cancel()
	})
	return lingering, func() {
		stop()
		cancel()
	}
}
