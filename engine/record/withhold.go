package record

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// These end a reason whose details were taken out.
const (
	restrictedNote = "details are shown to administrators"
	erasedNote     = "details were erased with the body"
)

// ForOperators returns the step as anyone but an administrator may see it.
func (s Step) ForOperators() Step {
	if !s.Restricted || s.Erased {
		return s
	}
	return s.withoutQuotes(restrictedNote)
}

// Restrict makes the steps of devices in a history restricted, and returns it with the reason
// that may be stored beside it. If no step has the reason, last is added to keep it.
func Restrict(history, reason string, last Step) (string, string) {
	steps := Steps(history)
	withheld := strings.HasSuffix(reason, restrictedNote) || strings.HasSuffix(reason, erasedNote)
	public, kept := reason, reason == "" || withheld || last.Outcome == string(devices.Passed)
	for i := range steps {
		step := &steps[i]
		if step.Device == "" {
			continue // an operator's note, or a gap
		}
		step.Restricted = true
		if step.Reason == reason {
			public, kept = step.ForOperators().Reason, true
		}
	}
	if !kept {
		last.Reason, last.Restricted = reason, true
		steps = append(steps, last)
		public = last.ForOperators().Reason
	}
	return Append("", steps...), public
}

// WithoutQuotes takes out of a history, and out of the reason that is stored with it,
// all text that may quote the message.
func WithoutQuotes(history, reason string) (string, string) {
	steps := Steps(history)
	left := erasedNote
	for i, before := range steps {
		if before.Device == "" {
			continue // an operator's note, or a gap
		}
		after := before.withoutQuotes(erasedNote)
		after.Erased = before.Erased || before.Log != nil || before.Exchange != nil || before.Reason != after.Reason
		if before.gave(reason) {
			left = after.Reason
		}
		steps[i] = after
	}
	if reason == "" {
		left = ""
	}
	return Append("", steps...), left
}

// FullReason returns the text of the step that a stored reason came from, which may be restricted.
func FullReason(steps []Step, reason string) string {
	for _, s := range slices.Backward(steps) {
		if s.Device != "" && s.gave(reason) {
			return s.Reason
		}
	}
	return reason
}

func (s Step) gave(reason string) bool { return s.ForOperators().Reason == reason }

// withoutQuotes keeps only what cannot come from the message. The note says where the rest is.
func (s Step) withoutQuotes(note string) Step {
	// Only the engine gives a pass a reason, such as the queue that it handed the message to.
	passed := s.Outcome == string(devices.Passed)
	status := statusLine(s.Exchange.HTTPStatus())
	if s.Reason != "" && s.Reason != s.Summary && !passed {
		s.Summary = cmp.Or(s.Summary, status, Cause(s.Reason), outcomeSummary(s.Outcome))
		s.Reason = s.Summary + "; " + note
	}
	if s.Exchange != nil {
		if status == "" && passed {
			status = s.Exchange.Status // such as "INSERT 0 1"
		}
		s.Exchange = &Exchange{Status: status}
	}
	s.Log = nil
	return s
}

func statusLine(status int) string {
	if status == 0 {
		return ""
	}
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
}

func outcomeSummary(outcome string) string {
	switch devices.Outcome(outcome) {
	case devices.Filtered:
		return "the message was filtered"
	case devices.Cancelled:
		return "the device cannot work now"
	}
	return "the device failed"
}

// commonCause matches words of the system, the network and PostgreSQL that tell nothing of a message.
var commonCause = regexp.MustCompile(`connection refused|connection reset|no such host|no route to host|network is unreachable|` +
	`failed to verify certificate|timed out|permission denied|no space left on device|SQLSTATE [0-9A-Z]{5}`)

// Cause returns a well-known cause that the reason names, such as "connection refused", or "".
// It is safe to keep where the reason is not.
func Cause(reason string) string { return commonCause.FindString(reason) }
