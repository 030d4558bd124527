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

// A device's texts may quote the message, or contain a secret. This file removes such
// texts from steps: for readers who are not administrators, and when a body is erased.

// These notes end a reason whose details were removed.
const (
	restrictedNote = "details are shown to administrators"
	erasedNote     = "details were erased with the body"
)

// WithoutRestrictedText returns the step as anyone but an administrator may see it.
func (s Step) WithoutRestrictedText() Step {
	if !s.Restricted || s.Erased {
		return s
	}
	return s.withoutQuotes(restrictedNote)
}

// Restrict marks all steps of devices in a history as restricted. It returns the new history, and the form
// of the reason that anyone may read. If no step has the full reason, the step last is added to keep it.
func Restrict(history, reason string, last Step) (string, string) {
	steps := Steps(history)
	public := reason
	kept := reason == "" || last.Has(devices.Passed)
	for i := range steps {
		step := &steps[i]
		if step.Device == "" {
			continue // an operator's note, or a gap
		}
		step.Restricted = true
		if step.Reason == reason || step.isSourceOf(reason) {
			public = step.WithoutRestrictedText().Reason
			kept = true
		}
	}
	if !kept {
		last.Reason = reason
		last.Restricted = true
		steps = append(steps, last)
		public = last.WithoutRestrictedText().Reason
	}
	return Append("", steps...), public
}

// RemoveContent returns a history and its message's reason without any text that may quote the message.
func RemoveContent(history, reason string) (string, string) {
	steps := Steps(history)
	safeReason := erasedNote
	for i, before := range steps {
		if before.Device == "" {
			steps[i] = before.WithoutCopies() // an operator's note, or a gap
			continue
		}
		after := before.withoutQuotes(erasedNote)
		after.Erased = before.Erased || before.Log != nil || before.Exchange != nil || before.Reason != after.Reason
		if before.isSourceOf(reason) {
			safeReason = after.Reason
		}
		steps[i] = after
	}
	if reason == "" {
		safeReason = ""
	}
	return Append("", steps...), safeReason
}

// FullReason returns the text of the step that a stored reason came from, which may be restricted.
func FullReason(steps []Step, reason string) string {
	for _, s := range slices.Backward(steps) {
		if s.Device != "" && s.isSourceOf(reason) {
			return s.Reason
		}
	}
	return reason
}

// isSourceOf reports whether a message's stored reason came from this step.
func (s Step) isSourceOf(reason string) bool { return s.WithoutRestrictedText().Reason == reason }

// withoutQuotes keeps only what cannot come from the message. The note says where the rest is.
func (s Step) withoutQuotes(note string) Step {
	// Only the engine gives a reason for a pass, such as the queue that it handed the message over to.
	passed := s.Has(devices.Passed)
	status := safeStatus(s.Exchange)
	if s.Reason != "" && !s.ReasonHasNoMessageData && !passed {
		s.Summary = cmp.Or(s.Summary, status, Cause(s.Reason), outcomeSummary(s.Outcome))
		s.Reason = s.Summary + "; " + note
	}
	if x := s.Exchange; x != nil {
		if status == "" && passed {
			status = x.Status // such as "INSERT 0 1"
		}
		s.Exchange = &Exchange{Protocol: x.Protocol, Code: x.Code, NoBody: x.NoBody, Status: status}
	}
	s.Log = nil
	s.Target = ""
	s.Request = nil
	s.Replaced = nil
	return s
}

// safeStatus returns the status of a reply in words that cannot come from the message, or "".
func safeStatus(x *Exchange) string {
	if x == nil {
		return ""
	}
	if x.Protocol == devices.MLLP {
		return x.Status // it is one of six texts
	}
	if status := x.ReplyStatus(); status != 0 {
		return statusLine(status)
	}
	// An exchange without a code keeps its status only if that is one of the standard texts.
	for status := http.StatusContinue; status <= http.StatusNetworkAuthenticationRequired; status++ {
		if http.StatusText(status) != "" && x.Status == statusLine(status) {
			return x.Status
		}
	}
	return ""
}

func statusLine(status int) string {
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

// commonCause matches words of the system, the network and PostgreSQL that reveal nothing about a message.
var commonCause = regexp.MustCompile(`connection refused|connection reset|no such host|no route to host|network is unreachable|` +
	`failed to verify certificate|timed out|permission denied|no space left on device|SQLSTATE [0-9A-Z]{5}`)

// Cause returns a well-known cause that the reason names, such as "connection refused", or "".
// It never quotes the message, so it may be kept when the reason is removed.
func Cause(reason string) string { return commonCause.FindString(reason) }
