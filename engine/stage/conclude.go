package stage

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// What one step may add to a history.
const (
	maxText  = 2 << 10
	maxLines = 50
)

// conclude records a device's result and moves the message accordingly.
// before is the message as it reached the device. It returns the result as it stands after the engine's checks.
func (s *Stage) conclude(t *Try, d *Device, before *devices.Message, result devices.Result, c called) devices.Result {
	now := time.Now()
	notes := t.Message.TakeNotes()
	taken := result.Taken || result.Outcome == devices.Passed
	result = s.check(result, t.Message, notes)
	result.Taken = taken && result.Outcome == devices.Failed
	t.Taken = result.Taken
	step := s.step(t, d, result, notes, c.began, now)
	if result.Outcome == devices.Passed || result.Outcome == devices.Delayed {
		step.Rewrote = !bytes.Equal(t.Message.Body(), before.Body())
		t.Message.Restricted = s.restricts(d, before, t.Message, step.Rewrote)
	} else {
		*t.Message = *before
	}
	step.Restricted = t.Message.Restricted || d.handlesSecret()

	reported := result
	t.Device, t.DueAt = d.Name, time.Time{}
	switch result.Outcome {
	case devices.Passed:
		d.Partner.Passed(t.Doubt, c.began)
		t.Device, t.Message.Woken = "", false
		t.Failures, t.Cancels, t.Doubt = 0, 0, nil
	case devices.Filtered:
		d.Partner.Passed(t.Doubt, c.began)
		t.State, t.Cancels = repository.Filtered, 0
	case devices.Delayed:
		t.State, t.DueAt, t.Message.Woken = repository.Delayed, result.Until, true
		t.Cancels, t.Doubt = 0, nil
	default:
		verdict := t.decide(d, result, now, c.excused)
		reported = explain(verdict, d, result, &step)
	}
	t.Steps = append(t.Steps, step)

	// Only the step keeps a restricted reason. The message's own goes to lists, health, events and callers.
	reported.Reason = step.ForOperators().Reason
	d.Report(reported)
	t.Reason = reported.Reason
	if result.Outcome == devices.Passed {
		t.Reason = ""
	}
	return result
}

// Fail errors a message for a reason that no call of a device gave.
func (s *Stage) Fail(t *Try, device, reason string) {
	s.note(t, device, devices.Failed, s.keep(reason))
	step := &t.Steps[len(t.Steps)-1]
	step.Restricted = t.Message.Restricted || device == s.Queue && s.QueueUsesSecret
	if reason == t.Message.Fault {
		step.Summary = step.Reason // there is no body that it could quote
	}
	t.State, t.Device, t.Reason = repository.Errored, device, step.ForOperators().Reason
}

// check turns a result that cannot stand into a failure.
func (s *Stage) check(result devices.Result, m *devices.Message, notes devices.Notes) devices.Result {
	switch result.Outcome {
	case devices.Filtered, devices.Cancelled, devices.Failed:
		return result
	case devices.Delayed:
		if year := result.Until.Year(); year < 1970 || year > 9999 {
			return devices.Fail(devices.Permanent(fmt.Errorf("the device delayed the message until the year %d", year)))
		}
	case devices.Passed:
		for _, line := range notes.Lines {
			if line.Level >= slog.LevelError {
				return devices.Fail(errors.New(line.Text))
			}
		}
	default:
		return devices.Fail(devices.Permanent(errors.New("the device gave no result")))
	}
	if size := devices.Size(len(m.Body())); size > s.MaxBody {
		return devices.Fail(devices.Permanent(fmt.Errorf("the device made a body of %d bytes, above the limit of %s", size, units.FormatSize(s.MaxBody))))
	}
	if metaExceeds(m.Meta, s.MaxBody) {
		return devices.Fail(devices.Permanent(fmt.Errorf("the device made metadata above the limit of %s", units.FormatSize(s.MaxBody))))
	}
	return result
}

func (s *Stage) step(t *Try, d *Device, result devices.Result, notes devices.Notes, began, now time.Time) record.Step {
	step := record.Step{
		Attempt: int32(t.Message.Attempt), Device: d.Name, Outcome: string(result.Outcome),
		At: record.At(began), Took: now.Sub(began).Microseconds(),
	}
	if result.Outcome != devices.Passed {
		step.Reason, step.Summary = s.keep(result.Reason), s.keep(notes.Summary)
	} else if d.Processor == nil {
		step.Reason = result.Reason // the engine's own words on where the message went
	}
	if len(t.Steps) == 0 {
		step.Node, step.Version = s.Node, s.Version
	}
	if result.Outcome == devices.Delayed {
		step.Until = record.At(result.Until)
	}
	for _, line := range notes.Lines[:min(len(notes.Lines), maxLines)] {
		step.Log = append(step.Log, record.Line{Level: strings.ToLower(line.Level.String()), Text: s.keep(line.Text)})
	}
	if more := len(notes.Lines) - maxLines; more > 0 {
		step.Log = append(step.Log, record.Line{Level: "info", Text: fmt.Sprintf("%d more lines were not kept", more)})
	}
	if notes.Exchange != nil {
		step.Exchange = s.exchange(notes.Exchange)
	}
	return step
}

func (s *Stage) exchange(x *devices.Exchange) *record.Exchange {
	kept := &record.Exchange{Request: s.keep(x.Request), Status: s.keep(x.Status), ReplyHeaders: maps.Clone(x.ReplyHeaders)}
	kept.Reply, kept.Cut = shorten(s.Redactor.String(string(x.Reply)), int(s.MaxReply))
	kept.Cut = kept.Cut || x.Cut
	for name, value := range x.ReplyHeaders {
		kept.ReplyHeaders[name] = s.keep(value)
	}
	if x.Body != nil {
		kept.BodyDigest = record.Digest(s.Redactor.Bytes(x.Body))
	}
	return kept
}

// keep makes a device's text fit for the history. It redacts first, since a
// secret that was cut in two would no longer be found.
func (s *Stage) keep(text string) string {
	text, cut := shorten(s.Redactor.String(text), maxText)
	if cut {
		return text + "…"
	}
	return text
}

func shorten(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	return strings.ToValidUTF8(text[:limit], ""), true
}
