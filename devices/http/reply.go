package http

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"unicode"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxReply is how much of a reply is read.
	maxReply = 64 << 10
	// maxExcerpt is how many characters of a partner's text go into a reason.
	maxExcerpt = 200
)

// readReply returns the start of the reply. The status alone decides the
// outcome, so a reply that breaks off is only noted.
func readReply(m *devices.Message, response *http.Response) []byte {
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil // the body is the raw connection, which no context ends
	}
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		m.Log(slog.LevelWarn, "the reply broke off: "+err.Error())
	}
	return reply
}

func statusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// judge turns a partner's answer into the message's outcome.
func judge(host string, status int, location string, reply []byte) devices.Result {
	if status/100 == 2 {
		return devices.Pass()
	}
	reason := host + " answered " + statusLine(status)
	if status/100 == 3 && location != "" {
		reason += " to " + excerpt(withoutUser(location)) + "; redirects are not followed, so set url to the final address"
	} else if text := excerpt(string(reply)); text != "" {
		reason += ": " + text
	}
	cause := errors.New(reason)
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return devices.Cancel(cause)
	}
	if status < http.StatusInternalServerError {
		cause = devices.Permanent(cause)
	}
	return devices.Fail(cause)
}

// excerpt returns the start of text as one line of valid, printable UTF-8.
func excerpt(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt]) + "…"
	}
	return string(line)
}
