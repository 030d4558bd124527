package sqs

import (
	"cmp"
	"context"
	"slices"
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
}

// offer emits the undecided messages. It returns why some still are, if they are.
func (in *intake) offer(ctx context.Context, h *hold, emit devices.Emit) (notNow error) {
	if err := in.keepReceipts(ctx, h); err != nil {
		return err
	}
	for rest := h.with(undecided); len(rest) > 0 && notNow == nil; {
		n, size := 1, in.expectedSize(h.messages[rest[0]], in.env.MaxBody)
		for ; n < len(rest); n++ {
			next := in.expectedSize(h.messages[rest[n]], in.env.MaxBody)
			if size+next > offerBytes {
				break
			}
			size += next
		}
		notNow, rest = in.offerSome(ctx, h, rest[:n], size, emit), rest[n:]
	}
	return notNow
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
	var mayBeDropped []string
	for n, v := range emit(ctx, batch...) {
		switch i := places[n]; {
		case h.fates[i] == refused:
		case devices.IsPermanent(v.Err):
			h.refuse(i)
		case v.Err != nil:
			notNow = cmp.Or(notNow, v.Err)
		case in.deletes:
			h.fates[i] = finished
		default:
			if h.fates[i] = left; v.Duplicate || v.Reply != nil && v.Reply.Filtered {
				mayBeDropped = append(mayBeDropped, h.id(i))
			}
		}
	}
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

// origin is what a queue's receipts are kept under. The name is all that two
// devices are sure to agree on, and SQS's message ids tell namesakes apart.
func origin(c *client) string { return "sqs:" + c.name }

// finishDropped finishes those of the accepted messages that will never reach
// sqs-delete. It asks only after the emit, as a part of a split that failed in
// a synchronous queue is in no trace.
func (in *intake) finishDropped(ctx context.Context, h *hold, ids []string) {
	if len(ids) == 0 {
		return
	}
	dropped, _ := in.env.Receipts.Dropped(ctx, ids) // without an answer, the next redelivery asks again
	for _, i := range h.with(left) {
		if slices.Contains(dropped, h.id(i)) {
			h.fates[i] = finished
		}
	}
}

// unpackAll makes the channel's messages of the undecided among some, and refuses
// those that cannot be read. It fails only if ctx ends.
func (in *intake) unpackAll(ctx context.Context, h *hold, some []int) (places []int, batch []*devices.Message, err error) {
	for _, i := range some {
		if h.fates[i] != undecided {
			continue
		}
		m, err := in.unpackPatiently(ctx, h, i)
		if err != nil && ctx.Err() != nil {
			return nil, nil, err
		} else if err != nil {
			in.env.Log.Warn("a message cannot be unpacked, and stays in SQS", "source_id", h.id(i), "reason", err)
			h.refuse(i)
			continue
		}
		m.Meta[metaMessageID], m.Meta[metaQueue] = devices.Text(h.id(i)), devices.Text(h.client.name)
		places, batch = append(places, i), append(batch, m)
	}
	return places, batch, nil
}

// unpackPatiently waits out an outage of S3, since each receive counts toward
// the redrive limit. It does not wait on a denial, which is also what S3 says
// of a missing object to those who may not list the bucket.
func (in *intake) unpackPatiently(ctx context.Context, h *hold, i int) (*devices.Message, error) {
	for tries := 1; ; tries++ {
		m, err := in.unpack(ctx, h.client, h.messages[i], in.env.MaxBody)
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
