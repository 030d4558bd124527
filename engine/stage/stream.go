package stage

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// Streams reports whether the device after the source can divide a file of any size.
func (s *Stage) Streams() bool {
	if s.PreQueueCount != 1 {
		return false
	}
	_, streams := s.Devices[0].Expander.(devices.Streamer)
	return streams
}

// CheckFile has the device after the source read the whole file of a new message. The stage must stream.
// The attempt's state is then as after [Stage.Intake]. If it is processed, the result has the parts.
//
// The device's time-out does not apply, because a file may have any size.
func (s *Stage) CheckFile(ctx context.Context, attempt *Attempt) (parts devices.Parts) {
	d := &s.Devices[0]
	before := attempt.prepareFor(d)
	info := callInfo{began: time.Now()}
	var result devices.Result
	err := s.Guard(func() error {
		parts, result = d.Expander.(devices.Streamer).Stream(ctx, attempt.Message)
		return nil
	})
	d.Latency.observe(time.Since(info.began))
	switch {
	case ctx.Err() != nil:
		result = interrupted(ctx)
		info.nodeFault = true
	case err != nil:
		result = devices.Fail(err)
	case result.Outcome == devices.Passed:
		result = passWithParts(s.queueAfter(d), parts.Count)
	}
	s.applyResult(attempt, d, &before, result, info)
	if !attempt.Ended() {
		attempt.State = record.Processed
		step := attempt.lastStep()
		step.Next = []string{s.queueAfter(d)}
		step.Parts = parts.Count
	}
	if attempt.State == record.Processed || attempt.State == record.Filtered {
		s.recordSplit(attempt, d, parts.Count)
	}
	return parts
}

// Guard turns a panic of the device after the source into a permanent error.
func (s *Stage) Guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("a device panicked", "event", "device.panicked", "device", s.Devices[0].Name, "stack", string(debug.Stack()))
			err = devices.Permanent(fmt.Errorf("the device panicked: %v", cause))
		}
	}()
	return call()
}
