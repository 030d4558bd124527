package inspect

import (
	"fmt"
	"strings"
	"time"
)

const cannotTell = "Sluice can't tell yet whether the message or the partner is at fault."

// Explanation says since when the partner has been failing, and what Sluice is waiting to learn. It contains no
// part of any message, and no time that changes with each attempt.
func (f *PartnerFailure) Explanation() string {
	since := "The partner has been failing since " + formatTime(f.Since) + "."
	if !f.sends {
		since = "The device has been failing since " + formatTime(f.Since) + "."
	}
	return joinSentences(since, f.situationText(), giveUpSentence(f.Message, f.GiveUpAt))
}

// situationText describes the situation. It names the message by its id, since it is also shown for the messages behind it.
func (f *PartnerFailure) situationText() string {
	switch f.Situation {
	case Outage:
		return f.outage()
	case UsingAttempts:
		return fmt.Sprintf("%s Message %d has attempts left, and uses those first.", cannotTell, f.Message)
	case NoOtherMessage:
		return cannotTell + " Another message would show which, and none is waiting to be tried."
	case TryingLater:
		return fmt.Sprintf("%s To find out, it tries %s from time to time. If one passes, message %d is errored.",
			cannotTell, laterMessages(f.strict), f.Message)
	case TryingOtherKeys:
		return joinSentences(cannotTell, "Messages of other keys will show which.", f.endOfWaitText())
	case Holding:
		return joinSentences(cannotTell, "Because of on_error: hold, it does not try "+laterMessages(f.blocksAll)+" to find out.",
			f.endOfWaitText())
	case NoAnswer:
		return joinSentences(cannotTell, f.mayHaveArrived(), f.endOfWaitText())
	case TriedAhead:
	}
	return triedAheadSentence(f.Message)
}

func triedAheadSentence(message int64) string {
	return fmt.Sprintf("Message %d was tried ahead of its turn, and keeps its place.", message)
}

func (f *PartnerFailure) outage() string {
	text := "This counts as an outage, so Sluice waits for it to end."
	if f.summary.Doubt.Doubts > 0 {
		// A stop of the node also cancels an attempt, so an earlier doubtful failure is still unexplained.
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
	if f.summary.Key == "" && !f.blocksAll {
		return text + "."
	}
	return text + ", and Sluice tries none of " + laterMessages(f.blocksAll) + " ahead of it."
}

// endOfWaitText says what ends the wait of a message that nothing overtakes.
func (f *PartnerFailure) endOfWaitText() string {
	if f.blocksAll {
		return fmt.Sprintf("Message %d waits until the partner takes or refuses it, or an operator errors it.", f.Message)
	}
	return fmt.Sprintf("Message %d is errored if one of another key passes and it then fails again.", f.Message)
}

// AlertSummary is the failure for an alert's notice, which must contain no part of a message.
func (f *PartnerFailure) AlertSummary() string {
	text := fmt.Sprintf("The device %s is unhealthy, and message %d waits there. %s", f.Device, f.Message, f.Explanation())
	if f.queueStopped {
		return text + " Nothing is tried while the queue is paused or stopped."
	}
	return text
}

func giveUpSentence(message int64, at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return fmt.Sprintf("Because of give_up_after, message %d is errored if it still fails at %s.", message, formatTime(at))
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
