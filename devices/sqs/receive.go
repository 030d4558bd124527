package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// overtime is how long past its time-out sqs-receive may take to end a
	// receive, delete what is stored, and give back the rest.
	overtime = 3 * time.Second
	// visibilityMargin is how far the default visibility outlasts the time-out.
	visibilityMargin = 30 * time.Second
	// maxEmptyReceives in a row end a run, whatever the queue's depth. That counts messages which a FIFO group holds back.
	maxEmptyReceives = 3
)

// ReceiveKind returns the sqs-receive device.
func ReceiveKind() devices.Kind {
	return devices.ExpanderKind("sqs-receive", "Brings in messages from an Amazon SQS queue, when a message sets it off.",
		ReceiveConfig{Delete: true, Receiving: Receiving{Wait: minWait}},
		func(c ReceiveConfig, env devices.Env) (devices.Expander, error) {
			health := &health{report: env.Health}
			return &fetcher{pool: newPool(c.Choice), config: c, intake: newIntake(c.Receiving, env, c.Delete, health), carrier: newCarrier(health)}, nil
		})
}

// ReceiveConfig holds the settings of sqs-receive.
type ReceiveConfig struct {
	Choice
	Limit      *int          `yaml:"limit" doc:"The most messages to receive each time. By default it is all of them."`
	Visibility time.Duration `yaml:"visibility" doc:"How long SQS hides a received message, up to 12h. It must be above the device's timeout, and defaults to 30s more."`
	Delete     bool          `yaml:"delete" doc:"Delete each message once it is stored. With false it is left for a later sqs-delete."`
	Receiving
}

// Describe implements [devices.Describer].
func (c ReceiveConfig) Describe() string {
	if c.Limit == nil {
		return "all from " + c.name()
	}
	return "up to " + strconv.Itoa(*c.Limit) + " from " + c.name()
}

// Validate implements [devices.Validator].
func (c ReceiveConfig) Validate() []devices.Problem {
	p := append(c.problems(), c.receivingProblems(c.Visibility)...)
	if c.Limit != nil && *c.Limit < 1 {
		p.add("limit", "limit must be at least 1; leave it out to receive all messages")
	}
	return p
}

// ValidatePlace implements [devices.PlaceValidator].
func (c ReceiveConfig) ValidatePlace(place devices.Place) []devices.Problem {
	var p problems
	switch {
	case place.Timeout >= maxVisibility:
		p.add("timeout", "timeout must be below 12h, the longest that SQS hides a message")
	case c.Visibility != 0 && c.Visibility <= place.Timeout:
		p.add("visibility", "visibility must be above the device's timeout of %s, or a message could show again while it is being stored; raise it, or lower timeout", units.FormatDuration(place.Timeout))
	}
	return p
}

type fetcher struct {
	*pool
	config ReceiveConfig
	intake *intake
	// carrier is nil in a rehearsal.
	carrier *carrier
}

// Probe implements [devices.Prober]. It is also the first call after a start.
func (f *fetcher) Probe(ctx context.Context) error {
	if f.only != nil {
		f.intake.keeper.resumeOnce(f.only, f.config.Visibility)
	}
	return f.pool.Probe(ctx)
}

// Close implements [io.Closer].
func (f *fetcher) Close() error {
	f.intake.keeper.close()
	if f.carrier != nil {
		f.carrier.close()
	}
	return f.pool.Close()
}

// Fetches implements [devices.Fetcher].
func (*fetcher) Fetches() {}

// Expand implements [devices.Expander].
func (f *fetcher) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	c, err := f.choose(ctx, m)
	if err != nil {
		return f.config.result(m, err)
	}
	received, err := f.drain(ctx, c, m, emit)
	switch {
	case err == nil, f.intake.emitError(ctx, emit, err):
		return devices.Pass()
	case received > 0 && f.config.Limit != nil && (hasClass(err, passing) || hasClass(err, badBucket)):
		// Another try would count from zero, and so exceed the limit.
		m.Log(slog.LevelWarn, "stopped early: "+err.Error())
		return devices.Pass()
	}
	// The option is for the report alone: the message that set the device off goes no further.
	return ErrorOption{}.result(m, err)
}

// nextCount returns how many messages to ask for, once a run has received some.
func (f *fetcher) nextCount(received int) int {
	if f.config.Limit == nil {
		return maxBatch
	}
	return min(maxBatch, *f.config.Limit-received)
}

// drain receives, stores and deletes until the limit, an empty queue or the time-out, which
// is no error. It returns how many messages it has received, without those that wait for their bucket.
func (f *fetcher) drain(ctx context.Context, c *client, m *devices.Message, emit devices.Emit) (received int, err error) {
	if c.outside != nil {
		return 0, f.rehearseDrain(ctx, c, m, emit)
	}
	f.intake.keeper.resumeOnce(c, f.config.Visibility)
	// A receive is in memory before its size is known.
	if err := budget.Reserve(ctx, devices.Size(f.nextCount(0))*devices.MB); err != nil {
		return 0, err
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(maxVisibility)
	}
	visibility := cmp.Or(f.config.Visibility, min(time.Until(deadline).Round(time.Second)+visibilityMargin, maxVisibility))
	// SQS can still hide messages for a receive that is cut short.
	late, cancel := linger(context.WithoutCancel(ctx), ctx, overtime)
	defer cancel()

	redrives := sync.OnceValue(func() bool {
		settings, _ := c.settings(late) // after a fault they are unknown, and a receive reports it
		return settings.redrives
	})

	// Nothing goes back before the end, or this run would receive it again and again.
	var back []hiding
	defer func() {
		for some := range slices.Chunk(back, maxBatch) {
			if err := firstFault(c.hide(late, some)); err != nil {
				m.Log(slog.LevelWarn, "some messages stay hidden until their visibility time-out ends: "+err.Error())
				return
			}
		}
	}()

	var waiting []*hold
	defer func() {
		for _, h := range waiting {
			err = cmp.Or(err, h.bucketErr)
			if redrives() {
				f.carrier.put(h)
			} else {
				back = append(back, h.returns(nil)...)
			}
		}
	}()

	for ctx.Err() == nil {
		count := f.nextCount(received)
		if count <= 0 || len(waiting) == maxSetAside {
			return received, nil
		}
		h := f.carrier.take(late, c, count)
		if h == nil {
			if f.intake.risksSuccessors(c) && redrives() {
				count = 1
			}
			wait := max(minWait, min(f.config.Wait, time.Until(deadline)))
			messages, err := receiveUnlessEmpty(ctx, late, c, poll{count: count, wait: wait, visibility: visibility})
			if len(messages) == 0 {
				return received, err
			}
			h = newHold(c, messages, visibility)
		}
		notNow := f.intake.offer(ctx, h, emit)
		if rest := h.splitUnreadable(); rest != nil {
			waiting = append(waiting, rest)
		}
		received += len(h.messages)
		f.intake.keeper.add(h)
		if n := len(h.with(refused)); n > 0 {
			// What is undecided beside them is behind one of them, by the queue's order_by.
			notNow = nil
			m.Log(slog.LevelWarn, "messages that were refused, and stay in SQS: "+strconv.Itoa(n))
		} else if notNow != nil && redrives() {
			f.carrier.put(h.splitOff(undecided))
		}
		back = append(back, h.returns(f.config.FailureVisibility)...)
		if err := firstFault(h.deleteFinished(late)); err != nil {
			return received, err
		}
		if notNow != nil && ctx.Err() == nil {
			return received, notNow
		}
	}
	if time.Now().Before(deadline) {
		return received, context.Cause(ctx)
	}
	m.Log(slog.LevelInfo, "the time-out was reached; the rest stays in SQS")
	return received, nil
}

// receiveUnlessEmpty receives under late, and begins no call once ctx has ended. SQS may answer with no
// message though it has some, so the queue counts as empty only if its depth or further receives agree.
func receiveUnlessEmpty(ctx, late context.Context, c *client, p poll) ([]types.Message, error) {
	for tries := 1; ; tries++ {
		p.attemptID = rand.Text()
		messages, err := c.receive(late, p)
		isEmpty := len(messages) == 0 && err == nil
		if !isEmpty || tries == maxEmptyReceives || c.showsNoMessage(ctx) || ctx.Err() != nil {
			return messages, err
		}
		p.wait = minWait
	}
}
