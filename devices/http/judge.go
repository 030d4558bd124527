package http

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/httpcall"
)

// judgeTimeout bounds the work on a reply that is in hand. The device's own
// time-out does not apply to that, since the request would have to be sent again.
const judgeTimeout = 30 * time.Second

// judge turns a partner's answer into the message's outcome.
func (s *sender) judge(ctx context.Context, r *reply, m *devices.Message) devices.Result {
	if len(s.OnReply) > 0 || s.Into != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), judgeTimeout)
		defer cancel()
	}
	for _, place := range s.rulesFor(r.StatusCode) {
		matches, err := s.matches(ctx, place, r, m)
		if err != nil {
			return s.undecided(r, m, err)
		}
		if matches {
			return s.follow(ctx, place, r, m)
		}
	}
	if r.succeeded() {
		return s.pass(ctx, r, m, nil)
	}
	return failure(r, m, s.describe(r))
}

func (s *sender) matches(ctx context.Context, place int, r *reply, m *devices.Message) (matches bool, err error) {
	when := s.OnReply[place].When
	if when == nil {
		return true, nil
	}
	err = s.evaluate(r, m, when, func(input *devices.Message) (err error) {
		matches, err = when.Test(ctx, input)
		return err
	})
	if err != nil {
		return false, ruleError(place, "when", err)
	}
	return matches, nil
}

// undecided is the outcome of a reply on which a condition has failed. It is never a pass.
func (s *sender) undecided(r *reply, m *devices.Message, err error) devices.Result {
	if devices.IsPermanent(err) && !r.succeeded() {
		return failure(r, m, s.describe(r)+"; "+err.Error())
	}
	return r.unusable(err)
}

// unusable is the outcome of an accepting reply that the settings cannot use.
func (r *reply) unusable(err error) devices.Result {
	isHTML := r.isPage() || r.mediaType() == "text/html" && !r.askedForPage()
	if devices.IsPermanent(err) && isHTML && r.fault == nil {
		// The answer may be a gateway's, so the partner may not have the message.
		return devices.Fail(devices.Doubtful(errors.New(r.but(err).Error())))
	}
	result := devices.Fail(r.but(err))
	result.Taken = result.Permanent // otherwise the reply is missing, and the message is sent again
	return result
}

// follow does what a matching rule says.
func (s *sender) follow(ctx context.Context, place int, r *reply, m *devices.Message) devices.Result {
	then := s.OnReply[place].Then
	if then == thenPass {
		return s.pass(ctx, r, m, &place)
	}
	reason := s.reason(ctx, place, r, m)
	switch then {
	case thenFilter:
		return devices.Filter(reason)
	case thenRetry:
		result := devices.Fail(devices.Transient(errors.New(reason)))
		result.Until = httpcall.RetryAfter(r.Header)
		return result
	case thenWait:
		return wait(r, reason)
	}
	return devices.Fail(devices.Permanent(errors.New(reason)))
}

// reason returns the rule's own reason if it can be had, and otherwise the usual one.
func (s *sender) reason(ctx context.Context, place int, r *reply, m *devices.Message) string {
	template := s.OnReply[place].Reason
	if template == nil {
		return s.describe(r)
	}
	text, err := template.Render(ctx, s.maskedInput(r, m), nil)
	if err != nil {
		m.Log(slog.LevelWarn, ruleError(place, "reason", err).Error())
	}
	if strings.TrimSpace(text) == "" {
		return s.describe(r)
	}
	return httpcall.Line(s.redact(text))
}

// describe returns the usual reason: the status, and the start of the reply.
func (s *sender) describe(r *reply) string {
	location := s.mask(r, r.Header.Get("Location"))
	if r.StatusCode/100 == 3 && location != "" {
		return r.answered() + " to " + httpcall.Excerpt(withoutUser(location)) + "; redirects are not followed, so set url to the final address"
	}
	if text := httpcall.Excerpt(s.redact(string(r.start()))); text != "" {
		return r.answered() + ": " + text
	}
	return r.answered()
}

func (r *reply) answered() string {
	return r.Request.URL.Host + " answered " + httpcall.StatusLine(r.StatusCode)
}

// but returns the cause of a failure that came after the partner had answered.
func (r *reply) but(err error) error { return fmt.Errorf("%s, but %w", r.answered(), err) }

// failure sorts a reply that is not a 2xx, and for which no rule has decided.
func failure(r *reply, m *devices.Message, reason string) devices.Result {
	if r.StatusCode == http.StatusConflict && (m.Unanswered || r.repeated) {
		return wait(r, reason+"; an earlier try got no answer, so the partner may still be working on it")
	}
	return httpcall.StatusFailure(r.Response, errors.New(reason))
}

func wait(r *reply, reason string) devices.Result {
	cause := errors.New(reason)
	if r.repeated && r.StatusCode == http.StatusConflict {
		cause = devices.Unanswered(cause) // the next try must know of it
	}
	return devices.CancelUntil(cause, httpcall.RetryAfter(r.Header))
}
