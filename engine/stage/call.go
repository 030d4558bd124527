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

// A called is one call of a device, for one message or several.
type called struct {
	began time.Time
	// excused says that the node cut the call short, or had a fault of its own.
	excused bool
}

// blame puts a failure down to the engine where the engine cut the call short.
func (c *called) blame(ctx context.Context, call *activity.Call, d *Device, result devices.Result) devices.Result {
	unanswered := result.Unanswered
	switch {
	case result.Outcome != devices.Failed && result.Outcome != devices.Cancelled:
	case ctx.Err() != nil:
		result, c.excused = interrupted(ctx), true
	case call.Excused():
		result, c.excused = devices.Cancel(errors.New(result.Reason)), true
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
