package stage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// StoredIdentity returns the [Try.Identity] of a stored message.
func StoredIdentity(m *devices.Message) string { return m.TraceID + "/" + m.ID }

// SourceIdentity returns that of a message which a source has named, on its way to the queue at an address.
func SourceIdentity(address, source, sourceID string) string {
	return address + "/" + source + "/" + sourceID
}

// enter readies the message for a device, and returns it as it is now.
func (t *Try) enter(d *Device) devices.Message {
	m := t.Message
	identity := append(append(append(make([]byte, 0, 128), t.Identity...), '/'), d.Name...)
	digest := sha256.Sum256(strconv.AppendInt(append(identity, '/'), int64(t.Resends), 10))
	m.IdempotencyKey = string(hex.AppendEncode(identity[:0], digest[:16]))
	return *m
}

// call runs a device within its time-out. It returns an error if the device
// panicked, or was not called because ctx had ended.
func (s *Stage) call(ctx context.Context, d *Device, run func(call context.Context)) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	began := time.Now()
	defer func() {
		d.Latency.observe(time.Since(began))
		if cause := recover(); cause != nil {
			s.Log.Error("a device panicked", "event", "device.panicked", "device", d.Name, "reason", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = fmt.Errorf("the device panicked: %v", cause)
		}
	}()
	run(call)
	return nil
}

// blame puts a failure down to the engine where the engine cut the call short.
func blame(ctx, call context.Context, d *Device, result devices.Result) devices.Result {
	switch {
	case result.Outcome != devices.Failed && result.Outcome != devices.Cancelled:
	case ctx.Err() != nil:
		return interrupted(ctx)
	case errors.Is(call.Err(), context.DeadlineExceeded):
		result.Reason = "timed out after " + units.FormatDuration(d.Timeout) + ": " + result.Reason
	}
	return result
}

func interrupted(ctx context.Context) devices.Result {
	return devices.Cancel(fmt.Errorf("interrupted: %w", context.Cause(ctx)))
}
