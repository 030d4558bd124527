package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/wake"
)

// A Device is one device of a loaded channel, with its health and its counters.
type Device struct {
	config.Device
	// id identifies the device in the database. It stays the same when the device is renamed.
	id      string
	Channel *Channel
	log     *slog.Logger
	// LoadedQueue is set if the device is a queue.
	LoadedQueue *Queue
	// opened is the device's implementation. It is nil for a queue and for a branch.
	opened any
	health *health.Tracker
	// Results has what the device has done on this node.
	Results *health.Recorder
	// reported is signalled each time that the device reports its health.
	reported chan struct{}
	*Counters
}

func newDevice(c *Channel, settings config.Device, id string, counters *Counters, reporter *health.Reporter) *Device {
	log := c.Log.With("device", settings.Name)
	d := &Device{
		Device:   settings,
		id:       id,
		Channel:  c,
		log:      log,
		health:   health.NewDevice(log),
		reported: make(chan struct{}, 1),
		Counters: counters,
	}
	d.Results = reporter.Recorder(d.Key())
	return d
}

// Fault returns why the device cannot work as far as this node knows, or nil. It is for when the database does not answer.
func (d *Device) Fault() *health.Fault { return d.health.Fault() }

// setHealth records why the device cannot work. It redacts secrets. A nil err means that the device works.
func (d *Device) setHealth(err error) {
	if err != nil {
		err = errors.New(d.Channel.Redactor.String(err.Error()))
	}
	d.health.Set(err)
	d.Results.SetFault(err)
	wake.Signal(d.reported)
}

// awaitHealthReport waits until a source that has just started reports its health, good or bad.
func (d *Device) awaitHealthReport(timeout time.Duration) {
	select {
	case <-d.reported:
	case <-time.After(timeout):
	}
}

// noteRefusal records that a source has refused a message or a request.
func (d *Device) noteRefusal(err error) {
	d.Results.AddFailure(telemetry.Refusals, "", d.Channel.Redactor.String(err.Error()))
}

// report records a processor's result, and logs the start and the end of an outage. A cancel or a doubtful failure
// is an outage. Any other outcome shows that the device works.
func (d *Device) report(result devices.Result, effect stage.Effect) {
	stored := result
	if result.Outcome == devices.Failed || result.Outcome == devices.Cancelled {
		stored.Reason = d.Channel.storedReason(result.Reason)
	}
	affectsHealth := d.Results.AddResult(stored, effect)
	if !affectsHealth {
		return
	}

	var healthErr error
	if result.Outcome == devices.Cancelled || result.Doubtful {
		healthErr = health.MessageError{Message: cursor.ParseID(effect.Message), Reason: result.Reason}
	}
	if result.Doubtful && d.doubtfulMessagesWaitInQueue() {
		d.health.SetDoubtful(healthErr)
		return
	}
	// The text may quote a body or a reply, so it must not appear in the server's log.
	// Log it as "reason", because the log omits that attribute.
	d.health.SetWithLogKey("reason", healthErr)
}

// restartWait returns the wait after the nth failure in a row of a source or a start-up check.
func restartWait(n int) time.Duration {
	return backoff.Policy{Initial: 250 * time.Millisecond, Max: 30 * time.Second}.Wait(n)
}

// runSource runs a source. When ctx ends, the source takes no new messages.
// When workCtx ends, work in progress is interrupted.
//
// A source that answers callers, such as an HTTP listener, runs all the time, and rejects
// them while it is halted. Any other source runs only while it is not halted, and
// only on the queue's owner if it is a singleton or if the queue is synchronous.
func (d *Device) runSource(ctx, workCtx context.Context, source devices.Source) {
	from := queue.Caller{Sender: record.Sender(d.id), RunsPreQueue: true, IsSource: true}
	if _, responds := source.(devices.Responder); responds {
		d.supervise(ctx, workCtx, source, from)
		return
	}
	from.CanWait = true
	singleton, ok := source.(devices.Singleton)
	isSingleton := ok && singleton.IsSingleton()
	d.Channel.gate.whileOpen(ctx, func(open context.Context) {
		d.Channel.Queues[0].RunSource(open, isSingleton, func(ctx context.Context) {
			d.supervise(ctx, workCtx, source, from)
		})
		if ctx.Err() == nil {
			// Clear the error of a halted source. If the problem remains, the source reports it again when it resumes.
			d.setHealth(nil)
		}
	})
}

// supervise runs a source until ctx ends, and restarts it whenever it returns or panics.
func (d *Device) supervise(ctx, workCtx context.Context, source devices.Source, from queue.Caller) {
	emit := func(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
		return d.emit(ctx, workCtx, from, messages)
	}
	for failures := 1; ; failures++ {
		began := time.Now()
		// The source gets workCtx by calling devices.Grace on its context.
		err := d.recoverPanic(func() error { return source.Run(devices.WithGrace(ctx, workCtx), emit) })
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errors.New("the source stopped by itself")
		}
		d.setHealth(err)
		if time.Since(began) > time.Minute {
			failures = 1 // it had recovered, so the backoff starts again
		}
		if !backoff.Sleep(ctx, restartWait(failures)) {
			return
		}
	}
}

// emit is where a source's messages enter the engine. It passes them to the channel, and counts the verdicts.
func (d *Device) emit(ctx, workCtx context.Context, from queue.Caller, messages []*devices.Message) []devices.Verdict {
	// A source that can wait does not run while it is halted. Other sources keep running, so reject their messages here.
	if !from.CanWait && d.Channel.gate.isClosed() {
		return queue.RejectAll(messages, errHalted)
	}
	verdicts := d.Channel.emit(ctx, workCtx, from, messages)
	for _, v := range verdicts {
		d.Results.AddVerdict(v)
		// The device at which a message has failed records that itself.
		if devices.IsPermanent(v.Err) && !errors.Is(v.Err, devices.ErrFailed) {
			d.noteRefusal(v.Err)
		}
	}
	return verdicts
}

// runStartupCheck repeats a processor's start-up check until it succeeds, and records each result as the device's health.
func (d *Device) runStartupCheck(ctx context.Context, prober devices.Prober) {
	for failures := 1; ; failures++ {
		call, cancel := context.WithTimeout(ctx, d.Timeout)
		err := d.recoverPanic(func() error { return prober.Probe(call) })
		cancel()
		if ctx.Err() != nil {
			return
		}
		d.setHealth(err)
		if err == nil || !backoff.Sleep(ctx, restartWait(failures)) {
			return
		}
	}
}

// recoverPanic turns a device's panic into an error.
func (d *Device) recoverPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			d.log.Error("a device panicked", "event", "device.panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = fmt.Errorf("the device panicked: %v", cause)
		}
	}()
	return call()
}
