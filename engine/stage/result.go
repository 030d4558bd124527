package stage

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
)

// An Effect is what the stage made of a device's result.
type Effect struct {
	// Message is the id of the message, or empty if it is not stored.
	Message string
	// Errored says that the message gets no further attempt.
	Errored bool
	// NodeFault says that the node interrupted the call or caused its failure, so the result says nothing about the device.
	NodeFault bool
	// Abandoned is the exception to that: the node interrupted the call because its sender gave up.
	Abandoned bool
	// Began is when the call began.
	Began time.Time
}

// applyResult updates the attempt with a device's result, and adds a step. before is the message as it was
// before the call. It returns the result, which [Stage.checkResult] may have turned into a failure.
func (s *Stage) applyResult(attempt *Attempt, d *Device, before *devices.Message, result devices.Result, info callInfo) devices.Result {
	now := time.Now()
	notes := attempt.Message.TakeNotes()
	// checkResult can turn a pass into a failure. Remember that the partner has the message.
	partnerAccepted := result.Taken || result.Outcome == devices.Passed
	result = s.checkResult(result, attempt.Message, notes)
	result.Taken = partnerAccepted && result.Outcome == devices.Failed
	attempt.FailedButAccepted = result.Taken
	step := s.callStep(attempt, d, result, notes, info.began, now)
	if result.Outcome == devices.Passed || result.Outcome == devices.Delayed {
		step.Rewrote = !bytes.Equal(attempt.Message.Body(), before.Body())
		attempt.Message.Restricted = s.isRestrictedAfter(d, before, attempt.Message, step.Rewrote)
	} else {
		*attempt.Message = *before
	}
	step.Restricted = attempt.Message.Restricted || d.handlesSecret()
	s.recordSent(&step, before, notes.Exchange)

	reported := result
	attempt.Device = d.Name
	attempt.DueAt = time.Time{}
	switch result.Outcome {
	case devices.Passed:
		d.Partner.RecordSuccess(attempt.Doubt, info.began)
		attempt.Device = ""
		attempt.Message.Woken = false
		attempt.Failures = 0
		attempt.Cancels = 0
		attempt.Doubt = nil
	case devices.Filtered:
		d.Partner.RecordSuccess(attempt.Doubt, info.began)
		attempt.State = record.Filtered
		attempt.Cancels = 0
	case devices.Delayed:
		attempt.State = record.Delayed
		attempt.DueAt = result.Until
		attempt.Message.Woken = true
		attempt.Cancels = 0
		attempt.Doubt = nil
	default:
		decision := attempt.handleFailure(d, result, now, info.nodeFault)
		reported = applyFailureDecision(decision, d, result, &step)
	}
	attempt.Steps = append(attempt.Steps, step)

	// The message's reason appears in lists, health, events and replies to callers.
	// So it must not contain restricted text, which only the step keeps.
	reported.Reason = step.WithoutRestrictedText().Reason
	d.Report(reported, Effect{
		Message: attempt.Message.ID, Errored: attempt.State == record.Errored,
		NodeFault: info.nodeFault, Abandoned: info.abandoned, Began: info.began,
	})
	attempt.Reason = reported.Reason
	if result.Outcome == devices.Passed {
		attempt.Reason = ""
	}
	return result
}

// Fail errors a message at the named device or queue, without calling a device.
func (s *Stage) Fail(attempt *Attempt, device, reason string) {
	step := s.addDecision(attempt, device, devices.Failed, s.historyText(reason))
	step.Restricted = attempt.Message.Restricted || (device == s.Queue && s.QueueUsesSecret)
	// A source's fault never quotes the message.
	isSourceError := reason == attempt.Message.Fault
	step.ReasonHasNoMessageData = isSourceError
	attempt.State = record.Errored
	attempt.Device = device
	attempt.Reason = step.WithoutRestrictedText().Reason
	if s.OnFail != nil {
		s.OnFail(attempt.Message.ID, attempt.Reason)
	}
}

// checkResult returns the result, or a failure if the result is invalid, the device
// logged an error, or the message is now above the size limit.
func (s *Stage) checkResult(result devices.Result, m *devices.Message, notes devices.Notes) devices.Result {
	switch result.Outcome {
	case devices.Filtered, devices.Cancelled, devices.Failed:
		return result
	case devices.Delayed:
		if year := result.Until.Year(); year < 1970 || year > 9999 {
			return failPermanently("the device delayed the message until the year %d", year)
		}
	case devices.Passed:
		for _, line := range notes.Lines {
			if line.Level >= slog.LevelError {
				return devices.Fail(errors.New(line.Text))
			}
		}
	default:
		return failPermanently("the device gave no result")
	}
	if size := devices.Size(len(m.Body())); size > s.MaxBody {
		return failPermanently("the device made a body of %d bytes, above the limit of %s", size, units.FormatSize(s.MaxBody))
	}
	if metaExceeds(m.Meta, s.MaxBody) {
		return failPermanently("the device made metadata above the limit of %s", units.FormatSize(s.MaxBody))
	}
	return result
}

func passWithReason(reason string) devices.Result {
	return devices.Result{Outcome: devices.Passed, Reason: reason}
}

func failPermanently(format string, args ...any) devices.Result {
	return devices.Fail(devices.Permanent(fmt.Errorf(format, args...)))
}
