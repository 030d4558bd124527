package engine

import (
	"fmt"
	"strings"
	"time"
)

const cannotTell = "Sluice can't tell yet whether the message or the partner is at fault."

// Explanation says since when the partner has been failing, and what Sluice is waiting to learn.
// It has no part of any message, and no time that changes with each try.
func (f *PartnerFailure) Explanation() string {
	since := "The partner has been failing since " + clock(f.Since) + "."
	if !f.sends {
		since = "The device has been failing since " + clock(f.Since) + "."
	}
	return joinSentences(since, f.awaited(), givingUp(f.Message, f.GiveUpAt))
}

// awaited names the message by its id, since it is also shown for those behind it.
func (f *PartnerFailure) awaited() string {
	switch f.Situation {
	case Outage:
		return f.outage()
	case UsingAttempts:
		return fmt.Sprintf("%s Message %d has attempts left, and uses those first.", cannotTell, f.Message)
	case NoOtherMessage:
		return cannotTell + " Another message would show which, and none is waiting to be tried."
	case TryingLater:
		return fmt.Sprintf("%s To find out, it tries %s from time to time. If one passes, message %d is errored.", cannotTell, laterMessages(f.strict), f.Message)
	case TryingOtherKeys:
		return joinSentences(cannotTell, "Messages of other keys will show which.", f.wayOut())
	case Holding:
		return joinSentences(cannotTell, "Because of on_error: hold, it does not try "+laterMessages(f.holdsAll)+" to find out.", f.wayOut())
	case NoAnswer:
		return joinSentences(cannotTell, f.mayHaveArrived(), f.wayOut())
	case TriedAhead:
	}
	return keepsItsPlace(f.Message)
}

func keepsItsPlace(message int64) string {
	return fmt.Sprintf("Message %d was tried ahead of its turn, and keeps its place.", message)
}

func (f *PartnerFailure) outage() string {
	text := "This counts as an outage, so Sluice waits for it to end."
	if f.summary.Doubt.Doubts > 0 {
		// A stop of the node cancels a try too, so the doubt may still stand.
		text = "The last try counts as an outage, so Sluice waits for that to end. An earlier failure may still be the message's fault."
	}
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
	text := fmt.Sprintf("A try got no answer, so the partner may have message %d", f.Message)
	if f.summary.Key == "" && !f.holdsAll {
		return text + "."
	}
	return text + ", and Sluice tries none of " + laterMessages(f.holdsAll) + " ahead of it."
}

// wayOut says what ends the wait of a message that nothing overtakes.
func (f *PartnerFailure) wayOut() string {
	if f.holdsAll {
		return fmt.Sprintf("Message %d waits until the partner takes or refuses it, or an operator errors it.", f.Message)
	}
	return fmt.Sprintf("Message %d is errored if one of another key passes and it then fails again.", f.Message)
}

// alertSummary is the failure for an alert's notice, which may hold no part of a message.
func (f *PartnerFailure) alertSummary(stopped bool) string {
	text := fmt.Sprintf("The device %s is unhealthy, and message %d waits there. %s", f.Device, f.Message, f.Explanation())
	if stopped {
		return text + " Nothing is tried while the queue is paused or stopped."
	}
	return text
}

func givingUp(message int64, at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return fmt.Sprintf("Because of give_up_after, message %d is errored if it still fails at %s.", message, clock(at))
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
