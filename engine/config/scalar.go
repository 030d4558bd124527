package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// decodeScalar parses the value by the setting's type, and ignores the type that YAML inferred.
// So 1.10 stays "1.10" as text, and a number may come from a variable.
func (d *decoder) decodeScalar(n *yaml.Node, s setting) bool {
	wanted := describeType(s.value)
	if s.isText() && n.Kind != yaml.ScalarNode && n.Style&yaml.FlowStyle != 0 {
		d.findings.reject(n, s.path, "expected %s, but YAML reads a leading { or [ as a mapping or list; put the whole value in single quotes, as in %s",
			wanted, quotedExample(s.value))
		return false
	}
	if isBraces(n) {
		d.findings.reject(n, s.path, "expected %s; this setting takes no {{ }} template, but it does take a ${NAME}", wanted)
		return false
	}
	if !d.doc.expect(n, s.path, yaml.ScalarNode, wanted) {
		return false
	}
	d.recordCredential(n, s)
	filled := text{{value: n.Value}}
	var errs []error
	if s.value.Type() != reflect.TypeFor[devices.Code]() && !d.inTestFile {
		filled, errs = d.vars.substitute(n.Value, 0)
		d.values = append(d.values, filled.String())
	}
	for _, err := range errs {
		d.findings.reject(n, s.path, "%v", err)
		d.ownMistakes[placeOfNode(d.findings.file, n)] = true
	}
	if errs != nil {
		return false
	}
	if filled.containsSecret() && s.value.Type() != reflect.TypeFor[devices.Secret]() {
		d.secretUse.asData = true
	}
	defer d.recordCredentialKeys(n, filled, len(d.vars.secrets))
	if filled.unsetVariables() != nil {
		return d.decodeUnchecked(n, s, filled)
	}
	if filled.String() == "" && !acceptsEmpty(s, n) {
		d.decodeEmpty(n, s)
		return false
	}
	if err := d.setValue(s, filled); err != nil {
		d.findings.reject(d.doc.errorPosition(err, n), s.path, "%v", err)
		return false
	}
	return true
}

// acceptsEmpty reports whether the empty string is a value for s. If it is not, s keeps
// its default, which is the purpose of ${NAME:-}.
func acceptsEmpty(s setting, n *yaml.Node) bool {
	switch {
	case s.required, s.isPath():
		return false
	case s.value.Kind() == reflect.String:
		return s.item || n.Value == ""
	}
	return s.item && s.value.Type() == reflect.TypeFor[devices.Template]()
}

// recordCredential remembers a scalar whose whole value is a secret, however short it is.
func (d *decoder) recordCredential(n *yaml.Node, s setting) {
	if s.value.Type() == reflect.TypeFor[devices.Secret]() {
		d.credentials[n] = true
		return
	}
	isFreeText := s.value.Kind() == reflect.String && s.enum == nil && !s.isPath()
	isTemplate := s.value.Type() == reflect.TypeFor[devices.Template]()
	isLiteral := !strings.Contains(n.Value, "${") && !strings.Contains(n.Value, "{{")
	if (isFreeText || isTemplate) && isLiteral && looksSecret(s.key(), n.Value) {
		d.credentials[n] = true
	}
}

// setValue parses or compiles filled into s, and records the secrets in it.
func (d *decoder) setValue(s setting, filled text) error {
	value := filled.String()
	switch target := s.value.Addr().Interface().(type) {
	case *devices.Expression:
		return d.setExpression(target, s, filled)
	case *devices.Template:
		return d.setTemplate(target, s, filled)
	case *devices.Code:
		d.vars.secrets.addProgram(value)
		*target = query.Code(value, d.limits, d.scope)
		return nil
	case *relativePath:
		if filled.containsSecret() {
			return errors.New("a path cannot contain a secret")
		}
		name, err := parseRelativePath(value)
		*target = name
		return err
	case *devices.Secret:
		d.vars.secrets.addDeclared(value)
	}
	if s.value.Kind() == reflect.String && s.enum == nil {
		d.vars.secrets.addSetting(s.key(), value)
	} else {
		d.vars.secrets.addEmbedded(value)
	}
	if s.enum != nil && !slices.Contains(s.enum, value) {
		advice, _ := suggest(value, s.enum)
		return fmt.Errorf("%s is not a choice; %s", filled.describe(), advice)
	}
	if err := parseInto(s.value, value); err != nil {
		return fmt.Errorf("cannot use %s as %s; %w", filled.describe(), describeType(s.value), err)
	}
	if s.positive && s.value.IsZero() {
		if s.value.Type() != reflect.TypeFor[time.Duration]() {
			return errors.New("must be more than 0; for no cap, leave it out")
		}
		return errors.New("must be longer than 0")
	}
	return nil
}

// parseInto parses value by the type of v. On an error v keeps its default.
func parseInto(v reflect.Value, value string) error {
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		duration, err := units.ParseDuration(value)
		if err != nil {
			return err
		}
		*target = duration
		return nil
	case *devices.Size:
		size, err := units.ParseSize(value)
		if err != nil {
			return err
		}
		*target = size
		return nil
	}
	trimmed := strings.TrimSpace(value)
	switch {
	case v.Kind() == reflect.String:
		v.SetString(value)
	case v.Kind() == reflect.Bool:
		if !isOneOf(strings.ToLower(trimmed), "true false") {
			return errors.New("write true or false")
		}
		v.SetBool(strings.EqualFold(trimmed, "true"))
	case v.CanInt():
		n, err := strconv.ParseInt(trimmed, 10, v.Type().Bits())
		if err != nil {
			return numberAdvice(err, "write digits only, such as 100")
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(trimmed, 10, v.Type().Bits())
		if err != nil {
			return numberAdvice(err, "write digits only, such as 100")
		}
		v.SetUint(n)
	case v.CanFloat():
		n, err := strconv.ParseFloat(trimmed, v.Type().Bits())
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return numberAdvice(err, "write one such as 2 or 0.5")
		}
		v.SetFloat(n)
	default:
		return errors.New("the device declares this setting with a Go type that channel files do not support")
	}
	return nil
}

func numberAdvice(err error, advice string) error {
	if errors.Is(err, strconv.ErrRange) {
		return errors.New("it is out of range")
	}
	return errors.New(advice)
}

// ensureNotNil gives a value to a skipped setting that is nil. A Validator can then rely on
// required settings being there, and does not mistake the setting for one that was left out.
func ensureNotNil(v reflect.Value) {
	if !v.IsZero() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *devices.Expression:
		*target, _ = query.Compile(".", query.Limits{}) // it is valid
	case *devices.Template:
		*target, _ = query.CompileTemplate("{{ . }}", query.Limits{})
	case *devices.Code:
		*target = query.Code("", query.Limits{}, query.Scope{})
	default:
		if v.Kind() == reflect.Pointer {
			v.Set(newValue(v.Type().Elem()).Addr())
		}
	}
}

// describeType names what a setting takes, in a user's words.
func describeType(v reflect.Value) string {
	switch v.Addr().Interface().(type) {
	case *devices.Expression:
		return "jq"
	case *time.Duration:
		return "a duration"
	case *devices.Size:
		return "a size"
	}
	switch {
	case v.Kind() == reflect.Bool:
		return "a boolean"
	case v.CanInt() || v.CanUint():
		return "a whole number"
	case v.CanFloat():
		return "a number"
	}
	return "text"
}

func quotedExample(v reflect.Value) string {
	switch v.Addr().Interface().(type) {
	case *devices.Expression:
		return "'{id: .id}'"
	case *devices.Template:
		return "'{{ .id }}'"
	}
	return "'[a]'"
}
