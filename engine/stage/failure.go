package stage

import (
	"math/rand/v2"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// decide errors a message that was cancelled or has failed, or sets the time of its next try.
func (t *Try) decide(d *Device, result devices.Result, now time.Time, excused bool) doubt.Verdict {
	failure := doubt.Failure{Result: result, At: now, Evidence: t.evidence, Excused: excused, Jitter: rand.Float64()}
	if !excused && d.blamesPartner(result) {
		d.Partner.Failed(t.Doubt, &failure)
	}
	counts := doubt.Counts{Failures: t.Failures, Cancels: t.Cancels}
	if t.Doubt != nil {
		counts.Record = *t.Doubt
	}
	verdict, dueAt := d.Retries.Decide(&counts, failure)
	t.Failures, t.Cancels, t.Doubt = counts.Failures, counts.Cancels, &counts.Record
	t.State, t.DueAt = repository.Queued, dueAt
	if verdict.Errors() {
		t.State = repository.Errored
	}
	return verdict
}

// blamesPartner reports whether a result may mean that the device's partner is down.
func (d *Device) blamesPartner(result devices.Result) bool {
	return result.Doubtful || d.Sends && result.Outcome == devices.Cancelled
}

// explain adds a verdict to the step of a failure, and returns the result for
// the device's counts and health. That is doubtful while the partner may be at fault.
func explain(verdict doubt.Verdict, d *Device, result devices.Result, step *record.Step) devices.Result {
	switch verdict {
	case doubt.Wait:
		// A message may wait without limit, and a history folds cancels.
		result.Outcome = devices.Cancelled
	case doubt.Proven:
		result.Doubtful = false
		step.Log = append(step.Log, record.Line{Level: "info", Text: "Another message passed between two failures of this one, so the partner works."})
	case doubt.GiveUp:
		result.Doubtful = result.Doubtful || result.Outcome == devices.Cancelled
		result.Outcome = devices.Failed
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

// RetryGap returns the least time between two retries, which is 0 unless a device's partner is down, and that device.
func (s *Stage) RetryGap() (gap time.Duration, device string) {
	for i := range s.Devices {
		if wanted := s.Devices[i].Partner.RetryGap(); wanted > gap {
			gap, device = wanted, s.Devices[i].Name
		}
	}
	return gap, device
}
