package http

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/onreply"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

// resultOf turns the partner's reply into the message's result.
func (s *sender) resultOf(ctx context.Context, r *reply, m *devices.Message) devices.Result {
	if len(s.OnReply) > 0 || s.Into != "" {
		var cancel context.CancelFunc
		ctx, cancel = onreply.Context(ctx)
		defer cancel()
	}
	for _, index := range s.rulesFor(r.StatusCode) {
		matches, err := s.matches(ctx, index, r, m)
		if err != nil {
			return s.conditionFailed(r, m, err)
		}
		if matches {
			return s.applyRule(ctx, index, r, m)
		}
	}
	if r.succeeded() {
		return s.pass(ctx, r, m, nil)
	}
	return statusResult(r, m, s.describe(r))
}

func (s *sender) matches(ctx context.Context, index int, r *reply, m *devices.Message) (matches bool, err error) {
	when := s.OnReply[index].When
	if when == nil {
		return true, nil
	}
	err = s.evaluate(r, m, when, func(input *devices.Message) (err error) {
		matches, err = when.Test(ctx, input)
		return err
	})
	if err != nil {
		return false, onreply.Error(index, "when", err)
	}
	return matches, nil
}

// conditionFailed returns the result for a reply on which a rule's condition
// gave an error. It is never a pass.
func (s *sender) conditionFailed(r *reply, m *devices.Message, err error) devices.Result {
	if devices.IsPermanent(err) && !r.succeeded() {
		return statusResult(r, m, s.describe(r)+"; "+err.Error())
	}
	return r.unusable(err)
}

// unusable returns the result when the device cannot process a reply, for
// example because an on_reply condition gave an error. The partner may have
// accepted the message.
func (r *reply) unusable(err error) devices.Result {
	isHTML := r.isUnexpectedHTML() || (r.mediaType() == "text/html" && !r.askedForHTML())
	if devices.IsPermanent(err) && isHTML && r.readErr == nil {
		// The reply may come from a gateway, so the partner may not have the
		// message.
		return devices.Fail(devices.Doubtful(errors.New(r.wrap(err).Error())))
	}
	result := devices.Fail(r.wrap(err))
	// Taken means that the partner has or may have the message. Set it after a
	// permanent error. Any other error means that the reply could not be read or
	// processed this time, so the message is sent again.
	result.Taken = result.Permanent
	return result
}

// applyRule does what a matching rule says.
func (s *sender) applyRule(ctx context.Context, index int, r *reply, m *devices.Message) devices.Result {
	then := s.OnReply[index].Then
	if then == onreply.Pass {
		return s.pass(ctx, r, m, &index)
	}
	reason := s.reason(ctx, index, r, m)
	if then == onreply.Wait {
		return waitResult(r, reason)
	}
	result := onreply.Result(then, reason)
	if then == onreply.Retry {
		result.Until = httpcall.RetryAfter(r.Header)
	}
	return result
}

// reason returns the rule's own reason. If the rule has none or it cannot be
// rendered, it returns the default reason.
func (s *sender) reason(ctx context.Context, index int, r *reply, m *devices.Message) string {
	template := s.OnReply[index].Reason
	if template == nil {
		return s.describe(r)
	}
	text, err := template.Render(ctx, s.maskedInput(r, m), nil)
	if err != nil {
		m.Log(slog.LevelWarn, onreply.Error(index, "reason", err).Error())
	}
	if strings.TrimSpace(text) == "" {
		return s.describe(r)
	}
	return httpcall.OneLine(s.redact(text))
}

// describe returns the default reason: the status, and the start of the reply.
func (s *sender) describe(r *reply) string {
	location := s.mask(r, r.Header.Get("Location"))
	if r.StatusCode/100 == 3 && location != "" {
		return r.statusText() + " to " + httpcall.Excerpt(withoutUser(location)) + "; redirects are not followed, so set url to the final address"
	}
	if text := httpcall.Excerpt(s.redact(string(r.redactedText()))); text != "" {
		return r.statusText() + ": " + text
	}
	return r.statusText()
}

func (r *reply) statusText() string {
	return r.Request.URL.Host + " answered " + httpcall.StatusLine(r.StatusCode)
}

// wrap adds the host and the status to an error that occurred after the partner
// answered.
func (r *reply) wrap(err error) error { return fmt.Errorf("%s, but %w", r.statusText(), err) }

// statusResult returns the result for a reply that is not a 2xx and matches no
// rule.
func statusResult(r *reply, m *devices.Message, reason string) devices.Result {
	if r.StatusCode == http.StatusConflict && (m.Unanswered || r.resentAfterNoAnswer) {
		return waitResult(r, reason+"; an earlier try got no answer, so the partner may still be working on it")
	}
	return httpcall.StatusFailure(r.Response, errors.New(reason))
}

func waitResult(r *reply, reason string) devices.Result {
	cause := errors.New(reason)
	if r.resentAfterNoAnswer && r.StatusCode == http.StatusConflict {
		cause = devices.Unanswered(cause) // so that Message.Unanswered is set in the next attempt
	}
	return devices.CancelUntil(cause, httpcall.RetryAfter(r.Header))
}
