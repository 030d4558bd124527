package mllp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
	"github.com/sluice-engine/sluice/devices/internal/onreply"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A reply is an acknowledgement, or a response with an MSA segment.
type reply struct {
	hl7.Answer
	body []byte
}

func parseReply(body []byte) (*reply, error) {
	in, _ := formats.CharsetOf(body, "") // for a name that is not known, it is UTF-8
	parsed, err := hl7.Parse(body, in)
	if err != nil {
		return nil, fmt.Errorf("its answer is not HL7: %w", err)
	}
	answer, ok := parsed.Answer()
	if !ok {
		return nil, errors.New("its answer has no MSA segment with one of the codes AA, AE, AR, CA, CE and CR")
	}
	return &reply{answer, body}, nil
}

// The values of [devices.Exchange.Code].
const (
	accepted = 200
	refused  = 400
	doubtful = 500
)

func (r *reply) class() int64 {
	switch {
	case r.Code.Accepts():
		return accepted
	case r.Code == hl7.ApplicationError || r.Code == hl7.CommitReject:
		return refused
	}
	return doubtful
}

func (r *reply) status() string { return string(r.Code) + " " + r.Code.Title() }

func (r *reply) describe() string {
	if r.Text == "" {
		return r.status()
	}
	return r.status() + ": " + httpcall.OneLine(r.Text)
}

// resultOf turns the partner's reply into the message's result.
func (s *sender) resultOf(ctx context.Context, r *reply, m *devices.Message) devices.Result {
	reason := s.Address + " answered " + r.describe()
	if !s.ReadsReplyBody(0) {
		return usualResult(r, reason)
	}
	ctx, cancel := onreply.Context(ctx)
	defer cancel()
	input := query.Reply(m, devices.Text(string(r.Code)), map[string]string{}, r.body)
	defer func() { m.ProgramTime = input.ProgramTime }()

	rule, err := s.ruleFor(ctx, r, input)
	switch {
	case err != nil && devices.IsPermanent(err) && !r.Code.Accepts():
		return usualResult(r, reason+"; "+err.Error())
	case err != nil:
		return unusable(reason, err)
	case rule == nil && !r.Code.Accepts():
		return usualResult(r, reason)
	case rule == nil || rule.Then == onreply.Pass:
		if err := s.keep(ctx, r, rule, input, m); err != nil {
			return unusable(reason, err)
		}
		return devices.Pass()
	case rule.Reason != nil:
		text, err := rule.Reason.Render(ctx, input, nil)
		if err != nil {
			m.Log(slog.LevelWarn, "the reason of a rule of on_reply failed: "+err.Error())
		}
		if strings.TrimSpace(text) != "" {
			reason = httpcall.OneLine(s.redact(text))
		}
	}
	return onreply.Result(rule.Then, reason)
}

func usualResult(r *reply, reason string) devices.Result {
	switch r.class() {
	case accepted:
		return devices.Pass()
	case refused:
		return devices.Fail(devices.Permanent(errors.New(reason)))
	}
	return devices.Fail(devices.Doubtful(devices.Transient(errors.New(reason))))
}

// unusable returns the result for a reply that the settings cannot process. The partner may have accepted the message.
func unusable(reason string, err error) devices.Result {
	if !devices.IsPermanent(err) {
		err = devices.Unanswered(err) // the fault is in this node, not in the reply
	}
	result := devices.Fail(fmt.Errorf("%s, but %w", reason, err))
	result.Taken = result.Permanent
	return result
}

// ruleFor returns the first rule that matches, or nil.
func (s *sender) ruleFor(ctx context.Context, r *reply, input *devices.Message) (*Rule, error) {
	for i, rule := range s.OnReply {
		if !slices.Contains(rule.codes(), r.Code) {
			continue
		}
		if rule.When == nil {
			return &rule, nil
		}
		matches, err := rule.When.Test(ctx, input)
		if err != nil {
			return nil, onreply.Error(i, "when", err)
		}
		if matches {
			return &rule, nil
		}
	}
	return nil, nil
}

// keep puts the reply, or the value of the rule that passed it, into the message.
func (s *sender) keep(ctx context.Context, r *reply, rule *Rule, input, m *devices.Message) error {
	target := s.target()
	if target == "" {
		return nil
	}
	value := devices.Binary(r.body)
	if target != into.Body {
		value = into.ValueOf(r.body, "")
	}
	if rule != nil && rule.Value != nil {
		result, ok, err := rule.Value.Value(ctx, input)
		if err != nil {
			return fmt.Errorf("the value of a rule of on_reply failed: %w", err)
		}
		value = devices.JSON("null")
		if ok {
			value = result
		}
	}
	m.SetMeta("mllp_status", devices.Text(string(r.Code)))
	return devices.Permanent(target.Store(m, value))
}
