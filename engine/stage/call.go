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
func (s *Stage) call(ctx context.Context, d *Device, message string, run func(*activity.Call)) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	call := activity.Begin(ctx, d.Name, message, d.Timeout)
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

// blame puts a failure down to the engine where the engine cut the call short.
func blame(ctx context.Context, call *activity.Call, d *Device, result devices.Result) devices.Result {
	switch {
	case result.Outcome != devices.Failed && result.Outcome != devices.Cancelled:
	case ctx.Err() != nil:
		return interrupted(ctx)
	case call.Excused():
		return devices.Cancel(errors.New(result.Reason))
	case errors.Is(call.Err(), context.DeadlineExceeded):
		result.Reason = "timed out after " + units.FormatDuration(d.Timeout) + ": " + result.Reason
	}
	return result
}

func interrupted(ctx context.Context) devices.Result {
	return devices.Cancel(fmt.Errorf("interrupted: %w", context.Cause(ctx)))
}
