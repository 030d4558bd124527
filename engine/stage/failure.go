package stage

import (
	"math/rand/v2"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
)

// mayBePartnerFault reports whether a result may mean that the device's partner is down.
func (d *Device) mayBePartnerFault(result devices.Result) bool {
	return result.Doubtful || (d.Sends && result.Outcome == devices.Cancelled)
}

// applyFailureDecision records the retry policy's decision in the step of a failure. It returns the result to report
// for the device's counts and health. That result is doubtful as long as the partner may be at fault.
func applyFailureDecision(decision doubt.Decision, d *Device, result devices.Result, step *record.Step) devices.Result {
	switch decision {
	case doubt.Wait:
		// The message may wait without limit. Record a cancel, because a history merges repeated cancels into one step.
		result.Outcome = devices.Cancelled
		step.Doubtful = result.Doubtful
	case doubt.Proven:
		result.Doubtful = false
		const note = "Another message passed between two failures of this one, so the partner works."
		step.Log = append(step.Log, record.Line{Level: "info", Text: note})
	case doubt.GiveUp:
		result.Doubtful = result.Doubtful || result.Outcome == devices.Cancelled
		result.Outcome = devices.Failed
		step.GaveUp = true
		prefix := "gave up after " + units.FormatDuration(d.Retries.GiveUpAfter) + ": "
		step.Reason = prefix + step.Reason
		if step.Summary != "" {
			step.Summary = prefix + step.Summary
		}
	case doubt.Retry, doubt.Fail:
	}
	step.Outcome = string(result.Outcome)
	return result
}

// RetryGap returns the minimum time between two retries in the stage, and the device that requires it.
// The gap is 0 unless a device's partner is down.
func (s *Stage) RetryGap() (gap time.Duration, device string) {
	for i := range s.Devices {
		if wanted := s.Devices[i].Partner.RetryGap(); wanted > gap {
			gap = wanted
			device = s.Devices[i].Name
		}
	}
	return gap, device
}

// handleFailure applies the device's retry policy to a cancel or a failure.
// It either errors the message, or leaves it queued with the time of its next attempt.
func (a *Attempt) handleFailure(d *Device, result devices.Result, now time.Time, nodeFault bool) doubt.Decision {
	failure := doubt.Failure{Result: result, At: now, Evidence: a.evidence, NodeFault: nodeFault, Jitter: rand.Float64()}
	if !nodeFault && d.mayBePartnerFault(result) {
		d.Partner.RecordFailure(a.Doubt, &failure)
	}
	counts := doubt.Counts{Failures: a.Failures, Cancels: a.Cancels}
	if a.Doubt != nil {
		counts.Record = *a.Doubt
	}
	decision, dueAt := d.Retries.Decide(&counts, failure)
	a.Failures = counts.Failures
	a.Cancels = counts.Cancels
	a.Doubt = &counts.Record
	a.State = record.Queued
	a.DueAt = dueAt
	if decision.IsError() {
		a.State = record.Errored
	}
	return decision
}
