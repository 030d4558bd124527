package http

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/into"
	"github.com/sluice-engine/sluice/internal/query"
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
	return c.target() != "" && status/100 == 2 || slices.ContainsFunc(c.rulesFor(status), func(place int) bool {
		rule := c.OnReply[place]
		return rule.When != nil || rule.Value != nil || rule.Reason != nil && len(rule.Reason.Literals()) > 1
	})
}

// ReadsReplyHeaders returns the headers that a passing message keeps, and
// whether a rule for this status uses $headers, and so may read any other.
func (c SendConfig) ReadsReplyHeaders(status int) (kept []string, others bool) {
	return c.ReplyHeaders, slices.ContainsFunc(c.rulesFor(status), func(place int) bool {
		rule := c.OnReply[place]
		return query.ReadsHeaders(rule.When) || query.ReadsHeaders(rule.Value) || query.ReadsHeaders(rule.Reason)
	})
}

// pass puts into the message what the settings keep of the reply. rule is the place of the rule that passed it, if one did.
func (s *sender) pass(ctx context.Context, r *reply, m *devices.Message, rule *int) devices.Result {
	_, tooLarge := errors.AsType[tooLargeError](r.fault)
	if s.target() != "" {
		if err := s.keepBody(ctx, r, m, rule); err != nil {
			return r.failTaken(err)
		}
		m.SetMeta("http_status", devices.Number(strconv.Itoa(r.StatusCode)))
	} else if r.fault != nil && !tooLarge {
		m.Log(slog.LevelWarn, r.but(r.fault).Error())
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
		err := s.evaluate(r, m, func(input *devices.Message) error {
			result, ok, err := s.OnReply[*rule].Value.Value(ctx, input)
			if ok {
				value = result
			}
			return err
		})
		if err != nil {
			return ruleError(*rule, "value", err)
		}
	case !r.succeeded() && target == into.Body:
		return nil // an error page must not replace the message
	case !r.succeeded():
	case r.fault != nil:
		return r.fault
	case target == into.Body:
		value = devices.Binary(r.body)
	default:
		value = into.ValueOf(r.body)
	}

	if _, isField := target.Field(); isField {
		if err := budget.Reserve(ctx, devices.Size(2*len(m.Body())+len(value.Data))); err != nil {
			return devices.Unanswered(err)
		}
	}
	if err := target.Store(m, value); err != nil {
		return devices.Permanent(fmt.Errorf("its reply cannot be kept: %w", err))
	}
	m.Restricted = m.Restricted || r.signIn.derived.Holds([]byte(value.Data))
	return nil
}

func keepHeader(r *reply, m *devices.Message, name string) {
	entry, value := replyEntry(name), r.header(name)
	if value == "" {
		// An entry from an earlier device's reply must not pass for this one's.
		m.Meta = maps.Clone(m.Meta)
		delete(m.Meta, entry)
		return
	}
	m.SetMeta(entry, devices.Text(value))
	m.Restricted = m.Restricted || namesCredential(name) || r.signIn.derived.Holds([]byte(value))
}

// replyEntry returns the name of a reply's header in the metadata.
func replyEntry(header string) string { return "reply_" + snakeCase(header) }

// recordedHeaders returns the kept headers for the history, less those that hold a credential.
func (s *sender) recordedHeaders(r *reply) map[string]string {
	if len(s.ReplyHeaders) == 0 {
		return nil
	}
	headers := map[string]string{}
	for _, name := range s.ReplyHeaders {
		if !namesCredential(name) {
			headers[name] = r.signIn.secrets.String(r.header(name))
		}
	}
	return headers
}
