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
	// cleanupTimeout is how long sqs-receive may continue after its time-out, to
	// finish a receive, delete what is stored and release the rest.
	cleanupTimeout = 3 * time.Second
	// visibilityMargin is added to the device's time-out to get the default
	// visibility time-out.
	visibilityMargin = 30 * time.Second
	// maxEmptyReceives is how many empty receives in a row end a run, even if the
	// queue's depth is not zero. The depth includes messages that are blocked in
	// a FIFO group.
	maxEmptyReceives = 3
)

// ReceiveKind returns the sqs-receive device.
func ReceiveKind() devices.Kind {
	return devices.ExpanderKind("sqs-receive", "Brings in messages from an Amazon SQS queue, when a message sets it off.",
		ReceiveConfig{Delete: true, ReceiveOptions: ReceiveOptions{Wait: minWait}},
		func(c ReceiveConfig, env devices.Env) (devices.Expander, error) {
			health := &health{report: env.Health}
			return &fetcher{
				clientPool: newClientPool(c.TargetTemplate),
				config:     c,
				intake:     newIntake(c.ReceiveOptions, env, c.Delete, health),
				carryOver:  newCarryOver(health),
			}, nil
		})
}

// ReceiveConfig holds the settings of sqs-receive.
type ReceiveConfig struct {
	TargetTemplate
	Limit      *int          `yaml:"limit" doc:"The most messages in one run. A run also ends, without an error, at the device's timeout or when the queue is empty. With a limit, a run that has taken some messages is not repeated after an outage."`
	Visibility time.Duration `yaml:"visibility" doc:"How long SQS hides a received message, up to 12h. It must be above the device's timeout, and defaults to 30s more."`
	Delete     bool          `yaml:"delete" doc:"Delete each message once it is stored. With false it is left for a later sqs-delete."`
	ReceiveOptions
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
	p := append(c.problems(), c.receiveProblems(c.Visibility)...)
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
		p.add("visibility", "visibility must be above the device's timeout of %s, or a message could become visible again while it is being stored; raise it, or lower timeout", units.FormatDuration(place.Timeout))
	}
	return p
}

// A fetcher is an sqs-receive device.
type fetcher struct {
	*clientPool
	config ReceiveConfig
	intake *intake
	// carryOver is nil in a rehearsal.
	carryOver *carryOver
}

// Probe implements [devices.Prober]. It is the first call after a start, so it
// also resumes the renewal of the backlog.
func (f *fetcher) Probe(ctx context.Context) error {
	if f.fixed != nil {
		f.intake.renewer.resumeOnce(f.fixed, f.config.Visibility)
	}
	return f.clientPool.Probe(ctx)
}

// Close implements [io.Closer].
func (f *fetcher) Close() error {
	f.intake.renewer.close()
	if f.carryOver != nil {
		f.carryOver.close()
	}
	return f.clientPool.Close()
}

// Fetches implements [devices.Fetcher].
func (*fetcher) Fetches() {}

// Expand implements [devices.Expander].
func (f *fetcher) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	c, err := f.clientFor(ctx, m)
	if err != nil {
		return f.config.result(m, err)
	}
	received, err := f.drain(ctx, c, m, emit)
	if err == nil {
		return devices.Pass()
	}
	emitted := f.intake.emitError(ctx, emit, err)
	if emitted {
		return devices.Pass()
	}
	isOutage := hasClass(err, temporary) || hasClass(err, badBucket)
	if isOutage && received > 0 && f.config.Limit != nil {
		// A retry would count from zero again, and so exceed the limit.
		m.Log(slog.LevelWarn, "stopped early: "+err.Error())
		return devices.Pass()
	}
	// pass_errors was applied above. It must not change m, the trigger, which goes no further.
	return ErrorOption{}.result(m, err)
}

// nextCount returns how many messages to request, given how many this run has
// received.
func (f *fetcher) nextCount(received int) int {
	if f.config.Limit == nil {
		return maxBatch
	}
	return min(maxBatch, *f.config.Limit-received)
}

// drain receives, stores and deletes messages until it reaches the limit, the
// queue is empty, or the time-out ends. None of those is an error. It returns
// how many messages it received, not counting those that wait for their bucket.
func (f *fetcher) drain(ctx context.Context, c *client, m *devices.Message, emit devices.Emit) (received int, err error) {
	if c.outside != nil {
		return 0, f.rehearseDrain(ctx, c, m, emit)
	}
	f.intake.renewer.resumeOnce(c, f.config.Visibility)
	// Reserve for the largest possible receive, because its size is known only
	// once it is in memory.
	if err := budget.Reserve(ctx, devices.Size(f.nextCount(0))*devices.MB); err != nil {
		return 0, err
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(maxVisibility)
	}
	defaultVisibility := min(time.Until(deadline).Round(time.Second)+visibilityMargin, maxVisibility)
	visibility := cmp.Or(f.config.Visibility, defaultVisibility)
	// Calls use a context that ends a little later than ctx, because SQS can
	// still hide messages for a receive that was interrupted.
	cleanupCtx, cancel := withDelayedCancel(context.WithoutCancel(ctx), ctx, cleanupTimeout)
	defer cancel()

	mayHaveDLQ := sync.OnceValue(func() bool {
		settings, _ := c.settings(cleanupCtx) // the next receive reports any fault
		return settings.mayHaveDLQ
	})

	// Messages are released only at the end. Otherwise this run would receive
	// them again and again.
	var releases []visibilityChange
	defer func() {
		for some := range slices.Chunk(releases, maxBatch) {
			if err := firstFault(c.changeVisibility(cleanupCtx, some)); err != nil {
				m.Log(slog.LevelWarn, "some messages stay hidden until their visibility time-out ends: "+err.Error())
				return
			}
		}
	}()
	// These batches wait for their S3 bucket.

	var waiting []*receivedBatch
	defer func() {
		for _, b := range waiting {
			err = cmp.Or(err, b.bucketErr)
			if mayHaveDLQ() {
				f.carryOver.put(b)
			} else {
				releases = append(releases, b.releaseChanges(nil)...)
			}
		}
	}()

	for ctx.Err() == nil {
		count := f.nextCount(received)
		if count <= 0 || len(waiting) == maxWaitingBatches {
			return received, nil
		}
		b := f.carryOver.take(cleanupCtx, c, count)
		if b == nil {
			if f.intake.mayBlockGroup(c) && mayHaveDLQ() {
				count = 1
			}
			wait := max(minWait, min(f.config.Wait, time.Until(deadline)))
			messages, err := receiveUnlessEmpty(ctx, cleanupCtx, c, receiveRequest{count: count, wait: wait, visibility: visibility})
			if len(messages) == 0 {
				return received, err
			}
			b = newReceivedBatch(c, messages, visibility)
		}
		emitErr := f.intake.emitUndecided(ctx, b, emit)
		if rest := b.splitWaitingForBucket(); rest != nil {
			waiting = append(waiting, rest)
		}
		received += len(b.messages)
		f.intake.renewer.add(b)
		if n := len(b.indexesWith(rejected)); n > 0 {
			// Any undecided message has the same key (from the queue's order_by) as a
			// rejected one, so it must go back too.
			emitErr = nil
			m.Log(slog.LevelWarn, "messages that were refused, and stay in SQS: "+strconv.Itoa(n))
		} else if emitErr != nil && mayHaveDLQ() {
			f.carryOver.put(b.splitOff(undecided))
		}
		releases = append(releases, b.releaseChanges(f.config.FailureVisibility)...)
		if err := firstFault(b.deleteMarked(cleanupCtx)); err != nil {
			return received, err
		}
		if emitErr != nil && ctx.Err() == nil {
			return received, emitErr
		}
	}
	if time.Now().Before(deadline) {
		return received, context.Cause(ctx)
	}
	m.Log(slog.LevelInfo, "the time-out was reached; the rest stays in SQS")
	return received, nil
}

// receiveUnlessEmpty makes its receives with cleanupCtx, and starts no new one
// after ctx has ended. SQS may return no messages although it has some. So the
// queue counts as empty only if its depth or further receives confirm that.
func receiveUnlessEmpty(ctx, cleanupCtx context.Context, c *client, request receiveRequest) ([]types.Message, error) {
	for tries := 1; ; tries++ {
		request.receiveAttemptID = rand.Text()
		messages, err := c.receive(cleanupCtx, request)
		isEmpty := len(messages) == 0 && err == nil
		if !isEmpty || tries == maxEmptyReceives {
			return messages, err
		}
		looksEmpty := c.looksEmpty(ctx)
		if looksEmpty || ctx.Err() != nil {
			return messages, err
		}
		request.wait = minWait
	}
}
