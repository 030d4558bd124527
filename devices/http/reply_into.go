package http

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
	"github.com/sluice-engine/sluice/devices/internal/onreply"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// target returns where the reply goes. It is empty if the reply is not kept.
func (c SendConfig) target() into.Target {
	if c.PassReply {
		return into.Body
	}
	return c.Into
}

// ReadsReplyBody reports whether the body of a reply with this status can affect the message.
func (c SendConfig) ReadsReplyBody(status int) bool {
	if c.target() != "" && status/100 == 2 {
		return true
	}
	return slices.ContainsFunc(c.rulesFor(status), func(index int) bool {
		rule := c.OnReply[index]
		reasonHasPlaceholder := rule.Reason != nil && len(rule.Reason.Literals()) > 1
		return rule.When != nil || rule.Value != nil || reasonHasPlaceholder
	})
}

// ReadsReplyHeaders returns the headers that a passing message keeps. others is
// true if a rule for this status uses $headers, and so may read any header.
func (c SendConfig) ReadsReplyHeaders(status int) (kept []string, others bool) {
	return c.ReplyHeaders, c.rulesRead(status, "$headers")
}

// ReadsAttempt reports whether a rule for this status uses $attempt.
func (c SendConfig) ReadsAttempt(status int) bool { return c.rulesRead(status, "$attempt") }

func (c SendConfig) rulesRead(status int, variable string) bool {
	return slices.ContainsFunc(c.rulesFor(status), func(index int) bool {
		rule := c.OnReply[index]
		return query.Reads(rule.When, variable) || query.Reads(rule.Value, variable) || query.Reads(rule.Reason, variable)
	})
}

// pass copies the configured parts of the reply into the message. rule is the
// index of the rule that passed it, or nil.
func (s *sender) pass(ctx context.Context, r *reply, m *devices.Message, rule *int) devices.Result {
	_, tooLarge := errors.AsType[tooLargeError](r.readErr)
	if s.target() != "" {
		if err := s.keepBody(ctx, r, m, rule); err != nil {
			return r.unusable(err)
		}
		m.SetMeta("http_status", devices.Number(strconv.Itoa(r.StatusCode)))
	} else if r.readErr != nil && !tooLarge {
		m.Log(slog.LevelWarn, r.wrap(r.readErr).Error())
	}
	for _, name := range s.ReplyHeaders {
		keepHeader(r, m, name)
	}
	return devices.Pass()
}

func (s *sender) keepBody(ctx context.Context, r *reply, m *devices.Message, rule *int) error {
	target := s.target()
	value := devices.JSON("null")
	switch {
	case rule != nil && s.OnReply[*rule].Value != nil:
		program := s.OnReply[*rule].Value
		err := s.evaluate(r, m, program, func(input *devices.Message) error {
			result, ok, err := program.Value(ctx, input)
			if ok {
				value = result
			}
			return err
		})
		if err != nil {
			return onreply.Error(*rule, "value", err)
		}
	case !r.succeeded() && target == into.Body:
		return nil // an error page must not replace the message
	case !r.succeeded():
		// A rule passed an error reply and gave no value, so the value stays null.
	case r.readErr != nil:
		return r.readErr
	case !s.PassReply && r.isUnexpectedHTML():
		return errUnexpectedHTML
	case target == into.Body:
		value = devices.Binary(r.body)
	default:
		var err error
		value, err = r.value()
		if err != nil {
			return err
		}
	}

	if _, isField := target.Field(); isField {
		if err := budget.Reserve(ctx, devices.Size(2*len(m.Body())+len(value.Data))); err != nil {
			return devices.Unanswered(err)
		}
	}
	if err := target.Store(m, value); err != nil {
		return devices.Permanent(fmt.Errorf("its reply cannot be kept: %w", err))
	}
	if target == into.Body && value.Type == devices.TypeBinary {
		formats.SetCharset(m, r.charset())
	}
	if r.credential.derived.ContainsSecret([]byte(value.Data)) {
		m.Restricted = true
	}
	return nil
}

// value converts the reply's body to the value of a field or of metadata.
func (r *reply) value() (devices.Value, error) {
	value := into.ValueOf(r.body, r.charset())
	mediaType := r.mediaType()
	saysJSON := mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
	isScalar := value.Type == devices.TypeJSON && !strings.ContainsAny(value.Data[:1], "{[")
	switch {
	case saysJSON && value.Type != devices.TypeJSON:
		return value, devices.Permanent(fmt.Errorf("its reply is labelled %s and is not valid JSON", mediaType))
	case isScalar && len(r.body) > 0 && strings.HasPrefix(mediaType, "text/") && mediaType != "text/json":
		// An id such as 12e34 must not become a number.
		return devices.Text(string(formats.TextOrBytes(r.body, r.charset()))), nil
	}
	return value, nil
}

func keepHeader(r *reply, m *devices.Message, name string) {
	entry := replyEntry(name)
	value := r.header(name)
	if value == "" {
		// Remove any entry from an earlier device's reply, so it is not mistaken
		// for this one's.
		m.Meta = maps.Clone(m.Meta)
		delete(m.Meta, entry)
		return
	}
	m.SetMeta(entry, devices.Text(value))
	if namesCredential(name) || r.credential.derived.ContainsSecret([]byte(value)) {
		m.Restricted = true
	}
}

// replyEntry returns the name of a reply's header in the metadata.
func replyEntry(header string) string { return "reply_" + snakeCase(header) }

// recordedHeaders returns the headers that a replay needs, except those that
// contain a credential.
func (s *sender) recordedHeaders(r *reply) map[string]string {
	names := s.ReplyHeaders
	isKept := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "Content-Type") })
	typeMatters := s.ReadsReplyBody(r.StatusCode) && (r.charset() != "" || (r.succeeded() && !s.PassReply))
	if typeMatters && !isKept && r.header("Content-Type") != "" {
		names = append(slices.Clip(names), "Content-Type")
	}
	if len(names) == 0 {
		return nil
	}
	headers := map[string]string{}
	for _, name := range names {
		if !namesCredential(name) {
			headers[name] = r.credential.secrets.String(r.header(name))
		}
	}
	return headers
}
