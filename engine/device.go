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
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
)

// A device is one link of a running channel.
type device struct {
	config.Device
	// id is what the database knows it by, whatever its name.
	id      string
	channel *channel
	log     *slog.Logger
	// queue is set for a queue, and opened for any other device.
	queue  *Queue
	opened any
	health health
	// spoke has a value once the device has said how it is.
	spoke chan struct{}
	*counters
}

func newDevice(c *channel, link config.Device) *device {
	log := c.log.With("device", link.Name)
	return &device{Device: link, channel: c, log: log, spoke: make(chan struct{}, 1),
		health: health{log: log, sick: "the device is unhealthy", well: "the device is healthy again", sickKind: "device.unhealthy", wellKind: "device.healthy"}}
}

func (d *device) setHealth(err error) {
	if err != nil {
		err = errors.New(d.channel.Redactor.String(err.Error()))
	}
	d.health.set(err)
	wake.Nudge(d.spoke)
}

// awaitWord waits until a source that has been started says that it works, or that it does not.
func (d *device) awaitWord(patience time.Duration) {
	select {
	case <-d.spoke:
	case <-time.After(patience):
	}
}

// report counts a processor's result. A cancel or a doubtful failure means that
// it may not work now; any other outcome shows that it does.
func (d *device) report(result devices.Result) {
	var fault error
	switch result.Outcome {
	case devices.Passed:
		d.passed.Add(1)
	case devices.Filtered:
		d.filtered.Add(1)
	case devices.Failed:
		d.failed.Add(1)
	case devices.Delayed:
		d.delayed.Add(1)
	case devices.Cancelled:
		d.cancelled.Add(1)
	}
	if result.Outcome == devices.Cancelled || result.Doubtful {
		fault = errors.New(result.Reason)
	}
	if result.Doubtful && d.storesDoubts() {
		d.health.setDoubtful(fault)
		return
	}
	d.health.setAs("reason", fault) // it may quote a body or a reply
}

func restartWait(n int) time.Duration {
	return backoff.Policy{Initial: 250 * time.Millisecond, Max: 30 * time.Second}.Wait(n)
}

// runSource runs a source until ctx ends, while this node is a place for it
// and no operator has halted it. One that answers callers runs on, to refuse them.
func (d *device) runSource(ctx, work context.Context, source devices.Source) {
	from := queue.Sender{Source: d.id, Ahead: true}
	if _, responds := source.(devices.Responder); responds {
		d.supervise(ctx, work, source, from)
		return
	}
	singleton, ok := source.(devices.Singleton)
	from.Patient = true
	alone := ok && singleton.IsSingleton()
	d.channel.valve.whileOpen(ctx, func(open context.Context) {
		d.channel.queues[0].queue.Pull(open, alone, func(ctx context.Context) { d.supervise(ctx, work, source, from) })
		if ctx.Err() == nil {
			d.setHealth(nil) // a halted source has no fault, and finds it again if it lasts
		}
	})
}

// supervise runs a source until ctx ends, and again whenever it gives up.
func (d *device) supervise(ctx, work context.Context, source devices.Source, from queue.Sender) {
	emit := func(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
		if !from.Patient && d.channel.valve.isShut() {
			return refuseAll(messages, errHalted)
		}
		verdicts := d.channel.emit(ctx, work, from, messages)
		for _, v := range verdicts {
			if v.Err == nil && !v.Duplicate {
				d.passed.Add(1)
			} else if devices.IsPermanent(v.Err) {
				d.failed.Add(1)
			}
		}
		return verdicts
	}
	for failures := 1; ; failures++ {
		began := time.Now()
		err := d.guard(func() error { return source.Run(devices.WithGrace(ctx, work), emit) })
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errors.New("the source stopped by itself")
		}
		if d.setHealth(err); time.Since(began) > time.Minute {
			failures = 1
		}
		if !backoff.Sleep(ctx, restartWait(failures)) {
			return
		}
	}
}

// probe asks a processor whether it is set up to work, until it says yes.
func (d *device) probe(ctx context.Context, prober devices.Prober) {
	for failures := 1; ; failures++ {
		call, cancel := context.WithTimeout(ctx, d.Timeout)
		err := d.guard(func() error { return prober.Probe(call) })
		if cancel(); ctx.Err() != nil {
			return
		}
		if d.setHealth(err); err == nil || !backoff.Sleep(ctx, restartWait(failures)) {
			return
		}
	}
}

// guard turns a device's panic into an error.
func (d *device) guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			d.log.Error("a device panicked", "event", "device.panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = fmt.Errorf("the device panicked: %v", cause)
		}
	}()
	return call()
}
