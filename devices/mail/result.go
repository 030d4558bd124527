package mail

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// decisive returns the failure that decides about a mail of which several recipients failed.
// That is the first refusal, or else the first doubtful failure, or else the first of all.
func decisive(first *smtpsend.Error, hasFixedSender bool) *smtpsend.Error {
	var doubtful *smtpsend.Error
	for _, e := range append([]*smtpsend.Error{first}, first.Later...) {
		err := errorOf(e, hasFixedSender)
		if devices.IsPermanent(err) {
			return e
		}
		if devices.IsDoubtful(err) && doubtful == nil {
			doubtful = e
		}
	}
	return cmp.Or(doubtful, first)
}

// resultOf returns the result of a mail that failed. hasFixedSender is true if every message has the same sender.
func resultOf(e *smtpsend.Error, hasFixedSender bool) devices.Result {
	if err := errorOf(e, hasFixedSender); err != nil {
		return devices.Fail(err)
	}
	return devices.Cancel(e)
}

// errorOf marks a failure with its kind, or returns nil for an outage. It reads the codes of a reply, and never its words.
func errorOf(e *smtpsend.Error, hasFixedSender bool) error {
	hasReply := e.Reply.Code != 0
	switch {
	case e.Step == smtpsend.Prepare:
		return devices.Permanent(e)
	case e.Step == smtpsend.End && !hasReply:
		return devices.Unanswered(e)
	case e.Step == smtpsend.Content:
		// A server cannot deliver half a mail. It may have closed the connection because of this one's size.
		return devices.Doubtful(devices.Transient(e))
	case hasTooManyRecipients(e):
		// The limit may be for one mail, which no wait changes, or for all mail of an hour.
		return devices.Doubtful(e)
	case e.Step == smtpsend.Connect, e.Reply.Code < 500, asksForSignIn(e.Reply), hasFixedSender && refusesSender(e):
		return nil
	case !refusesSender(e) && refusesMessage(e):
		return devices.Permanent(e)
	}
	// Servers use the other codes both for one mail and for all, as in "relaying denied" or a daily quota.
	return devices.Doubtful(e)
}

// hasTooManyRecipients reports whether a 4xx says that the server takes no more recipients.
func hasTooManyRecipients(e *smtpsend.Error) bool {
	status := e.Reply.Status()
	// 452 also stands for a full mailbox or a full disk.
	lacksStorage := strings.HasPrefix(status, "4.2.") || strings.HasPrefix(status, "4.3.")
	return e.Step != smtpsend.Connect && status == "4.5.3" || e.Reply.Code == 452 && e.Accepted > 0 && !lacksStorage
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
