package http

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// maxReply is how much is read of a reply that is not passed on.
const maxReply = 64 * devices.KB

// judge turns a partner's answer into the message's outcome.
func judge(m *devices.Message, host string, response *http.Response, progress httpcall.Progress, secrets *redact.Redactor, reply []byte) devices.Result {
	status := response.StatusCode
	if status/100 == 2 {
		return devices.Pass()
	}
	reason := host + " answered " + httpcall.StatusLine(status)
	if location := secrets.String(response.Header.Get("Location")); status/100 == 3 && location != "" {
		reason += " to " + httpcall.Excerpt(withoutUser(location)) + "; redirects are not followed, so set url to the final address"
	} else if text := httpcall.Excerpt(string(reply)); text != "" {
		reason += ": " + text
	}
	if status != http.StatusConflict || !m.Unanswered && !progress.Repeated {
		return httpcall.StatusFailure(response, errors.New(reason))
	}
	cause := errors.New(reason + "; an earlier try got no answer, so the partner may still be working on it")
	if !m.Unanswered {
		cause = devices.Unanswered(cause)
	}
	return devices.CancelUntil(cause, httpcall.RetryAfter(response.Header))
}
