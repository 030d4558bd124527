package engine

import (
	"fmt"
	"strings"
	"time"
)

const (
	cannotTell = "Sluice can't tell yet whether the message or the partner is at fault."
	thenErrors = "If one passes and this one fails again, it is errored."
)

// Explanation says since when the partner has been failing, and what Sluice is waiting to learn.
// It has no part of any message, and no time that changes with each try.
func (f *PartnerFailure) Explanation() string {
	since := "The partner has been failing since " + clock(f.Since) + "."
	if !f.sends {
		since = "The device has been failing since " + clock(f.Since) + "."
	}
	return joinSentences(since, f.awaited(), givingUp(f.GiveUpAt))
}

func (f *PartnerFailure) awaited() string {
	switch f.Situation {
	case Outage:
		return f.outage()
	case UsingAttempts:
		return cannotTell + " The message has attempts left, and uses those first."
	case NoOtherMessage:
		return cannotTell + " Another message would show which, and none is waiting to be tried."
	case TryingLater:
		return cannotTell + " To find out, it tries " + laterMessages(f.strict) + " from time to time. If one passes, this one is errored."
	case TryingOtherKeys:
		return cannotTell + " Messages of other keys will show which. " + thenErrors
	case Holding:
		return joinSentences(cannotTell, "Because of on_error: hold, it does not try "+laterMessages(f.holdsAll)+" to find out.", f.wayOut())
	case NoAnswer:
		return joinSentences(cannotTell, f.mayHaveArrived(), f.wayOut())
	case TriedAhead:
	}
	return "The message was tried ahead of its turn, and keeps its place."
}

func (f *PartnerFailure) outage() string {
	text := "This is an outage and no fault of the message, so Sluice waits for it to end."
	if f.summary.Doubt.MayHaveArrived() {
		return text + " " + f.mayHaveArrived()
	}
	return text
}

func laterMessages(ofAllKeys bool) string {
	if ofAllKeys {
		return "the later messages"
	}
	return "the later messages of its key"
}

func (f *PartnerFailure) mayHaveArrived() string {
	const text = "A try got no answer, so the partner may have the message"
	if f.summary.Key == "" && !f.holdsAll {
		return text + "."
	}
	return text + ", and Sluice tries none of " + laterMessages(f.holdsAll) + " ahead of it."
}

// wayOut says what ends the wait of a message that may not be overtaken.
func (f *PartnerFailure) wayOut() string {
	if f.holdsAll {
		return "The message waits until the partner takes or refuses it, or an operator errors it."
	}
	return "The message is errored if one of another key passes and it then fails again."
}

// alertSummary is the failure for an alert's notice, which may hold no part of a message.
func (f *PartnerFailure) alertSummary(stopped bool) string {
	text := fmt.Sprintf("The device %s is unhealthy, and message %d waits there. %s", f.Device, f.Message, f.Explanation())
	if stopped {
		return text + " Nothing is tried while the queue is paused or stopped."
	}
	return text
}

func givingUp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return "Because of give_up_after, a failure from " + clock(at) + " on errors the message."
}

// joinSentences leaves out the empty ones.
func joinSentences(sentences ...string) string {
	var text strings.Builder
	for _, sentence := range sentences {
		if sentence != "" && text.Len() > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(sentence)
	}
	return text.String()
}
