package stage

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/units"
)

// call runs a device within its time-out. It returns an error if the device
// panicked, or was not called because ctx had ended.
func (s *Stage) call(ctx context.Context, d *Device, messageID string, run func(*activity.Call)) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	call := activity.Begin(ctx, d.Name, messageID, d.Timeout)
	defer call.End()
	began := time.Now()
	defer func() {
		d.Latency.observe(time.Since(began))
		if cause := recover(); cause != nil {
			s.Log.Error("a device panicked", "event", "device.panicked", "device", d.Name, "stack", string(debug.Stack()))
			err = fmt.Errorf("the device panicked: %v", cause)
		}
	}()
	run(call)
	return nil
}

// A callInfo describes one call of a device, which may be for several messages.
type callInfo struct {
	began time.Time
	// nodeFault says that the node interrupted the call or caused its failure, so the device is not at fault.
	nodeFault bool
	// abandoned says that the node interrupted the call because its sender gave up.
	abandoned bool
}

// classifyFailure adjusts a failure that the device did not cause. If the node interrupted the call
// or had a fault, the failure becomes a cancel, which uses no attempt.
// It records that in info.nodeFault. A time-out is added to the reason.
func (info *callInfo) classifyFailure(ctx context.Context, call *activity.Call, d *Device, result devices.Result) devices.Result {
	if result.Outcome != devices.Failed && result.Outcome != devices.Cancelled {
		return result
	}
	unanswered := result.Unanswered
	switch {
	case ctx.Err() != nil && senderGaveUp(ctx):
		result = abandoned(d)
		info.nodeFault = true
		info.abandoned = true
	case ctx.Err() != nil:
		result = interrupted(ctx)
		info.nodeFault = true
	case call.HadNodeFault():
		result = devices.Cancel(errors.New(result.Reason))
		info.nodeFault = true
	case errors.Is(call.Err(), context.DeadlineExceeded):
		result.Reason = "timed out after " + units.FormatDuration(d.Timeout) + ": " + result.Reason
		unanswered = unanswered || result.Doubtful
	}
	result.Unanswered = unanswered
	return result
}

func interrupted(ctx context.Context) devices.Result {
	return devices.Cancel(fmt.Errorf("interrupted: %w", context.Cause(ctx)))
}
