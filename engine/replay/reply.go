package replay

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A replyReader is the config of a device that says what it uses of an HTTP reply.
type replyReader interface {
	ReadsReplyBody(status int) bool
	ReadsReplyHeaders(status int) (kept []string, others bool)
	ReadsAttempt(status int) bool
}

// missingReplyPart returns a reason if a rehearsed device uses a part of its replies that the history does not
// have. Otherwise it returns "".
func (c *comparison) missingReplyPart(now visit) string {
	at := c.was.indexOf(now.Device)
	reader, ok := c.channel.Devices[deviceIndex(c.channel, now.Device)].Config.(replyReader)
	if !ok || at < 0 || now.Device == c.accepting {
		return ""
	}
	for n := range c.calls[now.Device] {
		attempt := c.was.visits[at].attempt(n)
		x := attempt.Exchange
		status := x.ReplyStatus()
		if status == 0 {
			continue
		}
		kept, others := reader.ReadsReplyHeaders(status)
		passed := now.Outcome == string(devices.Passed) && n == c.calls[now.Device]-1
		switch {
		case reader.ReadsReplyBody(status) && !isWhole(x):
			return replyCut(now.Device)
		case others, passed && slices.ContainsFunc(kept, func(name string) bool { return !hasHeader(x, name) }):
			return "the headers of the reply to " + now.Device + " were not kept"
		case reader.ReadsAttempt(status) && int(attempt.Attempt) != n+1:
			return "a rule of " + now.Device + " reads $attempt, and the message had other tries too"
		}
	}
	return ""
}

// readsAssumedReply reports whether a device is assumed to accept the message, and would use more of that reply than its status.
func (c *comparison) readsAssumedReply(device string) bool {
	reader, ok := c.channel.Devices[deviceIndex(c.channel, device)].Config.(replyReader)
	hasRecordedReply := c.was.indexOf(device) >= 0 && device != c.accepting
	if !ok || hasRecordedReply {
		return false
	}
	kept, others := reader.ReadsReplyHeaders(http.StatusOK)
	return len(kept) > 0 || others || reader.ReadsReplyBody(http.StatusOK)
}

func replyCut(device string) string {
	return "the reply to " + device + " was cut or masked, or is not text"
}

func isWhole(x *record.Exchange) bool {
	return !x.Cut && isExact(x.Reply)
}

// isExact reports whether a recorded text is what the partner sent: it has no masked secret, and was all UTF-8.
func isExact(text string) bool {
	return !strings.ContainsRune(text, utf8.RuneError) && !strings.Contains(text, redact.Mask)
}

// hasHeader reports whether the history has the exact value of a reply's header. That value is empty if the
// reply lacked the header.
func hasHeader(x *record.Exchange, name string) bool {
	for recorded, value := range x.ReplyHeaders {
		if strings.EqualFold(recorded, name) {
			return isExact(value) && !strings.HasSuffix(value, "…")
		}
	}
	return false
}
