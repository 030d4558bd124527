package inspect

import (
	"fmt"
	"strings"
	"time"
)

const (
	inDoubt        = "The message or the partner may be at fault."
	mayHaveArrived = "A try got no answer, so the partner may have the message."
)

// Explanation says since when the partner has been failing, and what Sluice is waiting to learn. It contains no
// part of any message, and no time that changes with each attempt.
func (f *PartnerFailure) Explanation() string {
	since := "The partner has been failing since " + formatTime(f.Since) + "."
	if !f.sends {
		since = "The device has been failing since " + formatTime(f.Since) + "."
	}
	return joinSentences(since, f.situationText(), giveUpSentence(f.GiveUpAt))
}

func (f *PartnerFailure) situationText() string {
	switch f.Situation {
	case Outage:
		if f.summary.Doubt.MayHaveArrived() {
			return mayHaveArrived
		}
		return ""
	case UsingAttempts:
		return inDoubt
	case NoOtherMessage:
		return inDoubt + " The next message will show which."
	case TryingLater:
		return inDoubt + " Later messages are tried to find out."
	case TryingOtherKeys:
		return inDoubt + " Messages of other keys will show which."
	case Holding:
		return inDoubt + " With on_error: hold, no later message is tried to find out."
	case NoAnswer:
		return mayHaveArrived
	case TriedAhead:
	}
	return triedAheadSentence(f.Message)
}

func triedAheadSentence(message int64) string {
	return fmt.Sprintf("Message %d was tried ahead of its turn, and keeps its place.", message)
}

// AlertSummary is the failure for an alert's notice, which must contain no part of a message.
func (f *PartnerFailure) AlertSummary() string {
	text := fmt.Sprintf("The device %s is unhealthy, and message %d waits there. %s", f.Device, f.Message, f.Explanation())
	if f.queueStopped {
		return text + " Nothing is tried while the queue is paused or stopped."
	}
	return text
}

func giveUpSentence(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return "Its give_up_after ends at " + formatTime(at) + "."
}

// joinSentences joins the sentences with spaces, and leaves out the empty ones.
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
