package mail

import (
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// resultOf returns the result of a mail that failed. It reads the codes of a reply, and never its words.
// hasFixedSender is true if every message has the same sender.
func resultOf(e *smtpsend.Error, hasFixedSender bool) devices.Result {
	hasReply := e.Reply.Code != 0
	switch {
	case e.Step == smtpsend.Prepare:
		return devices.Fail(devices.Permanent(e))
	case e.Step == smtpsend.End && !hasReply:
		return devices.Fail(devices.Unanswered(e))
	case e.Step == smtpsend.Content:
		// A server cannot deliver half a mail. It may have closed the connection because of this one's size.
		return devices.Fail(devices.Doubtful(devices.Transient(e)))
	case e.Step == smtpsend.Connect, e.Reply.Code < 500, asksForSignIn(e.Reply), hasFixedSender && refusesSender(e):
		return devices.Cancel(e)
	case !refusesSender(e) && refusesMessage(e):
		return devices.Fail(devices.Permanent(e))
	}
	// Servers use the other codes both for one mail and for all, as in "relaying denied" or a daily quota.
	return devices.Fail(devices.Doubtful(e))
}

// asksForSignIn reports whether a reply has one of the codes of RFC 4954 for a missing or bad sign-in.
func asksForSignIn(r smtpsend.Reply) bool {
	return slices.Contains([]int{530, 534, 535, 538}, r.Code)
}

// refusesSender reports whether a failure is about the sender. Some servers say that only in a later step.
func refusesSender(e *smtpsend.Error) bool {
	status := e.Reply.Status()
	return e.Step == smtpsend.Sender || status == "5.1.7" || status == "5.1.8"
}

// refusesMessage reports whether a 5xx is certainly about this mail's recipient or content.
func refusesMessage(e *smtpsend.Error) bool {
	status := e.Reply.Status()
	// 5.1.0 does not say which address is meant.
	isBadAddress := strings.HasPrefix(status, "5.1.") && status != "5.1.0"
	switch e.Step {
	case smtpsend.Recipient:
		isBadMailbox := strings.HasPrefix(status, "5.2.")
		return isBadAddress || isBadMailbox
	case smtpsend.End:
		isTooLarge := e.Reply.Code == 552 || status == "5.3.4" || status == "5.2.3"
		isBadContent := strings.HasPrefix(status, "5.6.")
		return isBadAddress || isTooLarge || isBadContent
	}
	return false
}
