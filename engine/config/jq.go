package config

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// The values of a setting's jq tag. [devices.Kind] describes them.
const (
	jqOnReply = "reply"
	jqSent    = "sent"
	jqOnPoll  = "poll"
)

func (s setting) hasJQTag(value string) bool { return slices.Contains(strings.Split(s.jq, ","), value) }

func (d *decoder) setExpression(target *devices.Expression, s setting, filled text) error {
	d.vars.secrets.addProgram(filled.String())
	program, err := compile(d, filled, s, (*query.Source).Expression)
	*target = program
	if !filled.containsSecret() {
		return err
	}
	if err == nil && s.hasJQTag(jqSent) {
		if credential, ok := d.asCredential(program, filled, s); ok && !query.HasPlaceholder(program) {
			*target = credential
			return nil
		}
	}
	d.secretUse.inJQ = true
	return err
}

func (d *decoder) setTemplate(target *devices.Template, s setting, filled text) error {
	if s.key() == "url" {
		filled = filled.withEscapedInstanceValues()
	}
	template, err := compile(d, filled, s, (*query.Source).Template)
	*target = template
	if err != nil {
		return err
	}
	literals := strings.Join(template.Literals(), gap)
	d.vars.secrets.addSetting(s.key(), literals)
	value := filled.String()
	for _, p := range filled {
		// A secret that occurs more often in the template than in its literal text is inside {{ }}.
		if p.secret && strings.Count(value, p.value) > strings.Count(literals, p.value) {
			d.secretUse.inJQ = true
		}
	}
	return nil
}

// compile compiles jq or a template. A compiler's error may quote part of a secret, which
// redaction would miss. So the error comes from compiling a copy without the secrets.
func compile[T any](d *decoder, filled text, s setting, build func(*query.Source, query.Limits) (T, error)) (T, error) {
	compiled, err := build(d.sourceOf(filled, s), d.limits)
	if err == nil || !filled.containsSecret() {
		return compiled, withPosition(filled, err)
	}
	masked := filled.withSecretsAs("0")
	_, err = build(d.sourceOf(masked, s), d.limits)
	if err == nil {
		err = errors.New("the jq is not valid once its secret is filled in; put the ${…} between double quotes")
	}
	return compiled, withPosition(masked, err)
}

func (d *decoder) sourceOf(filled text, s setting) *query.Source {
	source := &query.Source{OnReply: s.hasJQTag(jqOnReply), OnPoll: s.hasJQTag(jqOnPoll), FormatsValues: s.hasJQTag(jqSent), Scope: d.scope}
	for _, p := range filled {
		if p.variable == "" {
			source.Write(p.value)
		} else {
			source.WriteValue(p.value)
		}
	}
	return source
}

// asCredential wraps a program that only copies its secrets into its result, as a header does.
// It returns false if the program computes with a secret, because redaction could miss the result.
func (d *decoder) asCredential(program devices.Expression, filled text, s setting) (devices.Expression, bool) {
	source := d.sourceOf(filled.withSecretsAs(redact.Mask), s)
	masked, err := source.Expression(d.limits)
	if err != nil || !source.CopiesVerbatim(redact.Mask) {
		return nil, false
	}
	return maskedErrors{program, masked}, true
}

// maskedErrors is a program that contains a secret. jq's errors quote the start of a value, which
// redaction would miss. So on an error it runs a copy without the secret, and returns that error.
type maskedErrors struct {
	devices.Expression
	masked devices.Expression
}

// Unwrap returns the program with its secret.
func (e maskedErrors) Unwrap() devices.Expression { return e.Expression }

func (e maskedErrors) Value(ctx context.Context, m *devices.Message) (devices.Value, bool, error) {
	value, ok, err := e.Expression.Value(ctx, m)
	if !devices.IsPermanent(err) || errors.Is(err, query.ErrLimit) {
		return value, ok, err
	}
	_, _, err = e.masked.Value(ctx, m)
	if err == nil {
		err = devices.Permanent(errors.New("jq failed on the value of a secret"))
	}
	return devices.Value{}, false, err
}
