package replay

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A replyReader is the config of a device that says what it uses of an HTTP reply.
type replyReader interface {
	ReadsReplyBody(status int) bool
	ReadsReplyHeaders(status int) (kept []string, others bool)
	ReadsAttempt(status int) bool
}

// lack names a part of its recorded replies that a rehearsed device uses, and that the history does not have.
func (c *comparison) lack(now visit) string {
	at := c.was.at(now.Device)
	reader, ok := c.channel.Devices[place(c.channel, now.Device)].Config.(replyReader)
	if !ok || at < 0 || now.Device == c.accepting {
		return ""
	}
	for n := range c.tries[now.Device] {
		try := c.was.visits[at].try(n)
		x := try.Exchange
		status := x.HTTPStatus()
		if status == 0 {
			continue
		}
		kept, others := reader.ReadsReplyHeaders(status)
		passed := now.Outcome == string(devices.Passed) && n == c.tries[now.Device]-1
		switch {
		case reader.ReadsReplyBody(status) && !isWhole(x):
			return replyCut(now.Device)
		case others, passed && slices.ContainsFunc(kept, func(name string) bool { return !hasHeader(x, name) }):
			return "the headers of the reply to " + now.Device + " were not kept"
		case reader.ReadsAttempt(status) && int(try.Attempt) != n+1:
			return "a rule of " + now.Device + " reads $attempt, and the message had other tries too"
		}
	}
	return ""
}

// readsAssumedReply reports whether a device is taken to accept the message, and would use more of that reply than its status.
func (c *comparison) readsAssumedReply(device string) bool {
	reader, ok := c.channel.Devices[place(c.channel, device)].Config.(replyReader)
	if !ok || c.was.at(device) >= 0 && device != c.accepting {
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

// hasHeader reports whether the history says what a reply had for a header, which may be nothing.
func hasHeader(x *record.Exchange, name string) bool {
	for recorded, value := range x.ReplyHeaders {
		if strings.EqualFold(recorded, name) {
			return isExact(value) && !strings.HasSuffix(value, "…")
		}
	}
	return false
}
