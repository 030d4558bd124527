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
	"github.com/sluice-engine/sluice/internal/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// decodeScalar goes by the setting's type, never by YAML's guess at the value's.
// So 1.10 keeps its spelling as text, and a number may come from a variable.
func (d *decoder) decodeScalar(n *yaml.Node, s setting) bool {
	wanted := describe(s.value)
	if isText(s.value) && n.Kind != yaml.ScalarNode && n.Style&yaml.FlowStyle != 0 {
		d.spoil(n, s.path, "expected %s, but YAML reads a leading { or [ as its own; put the whole value in single quotes, as in %s",
			wanted, quotedExample(s.value))
		return false
	}
	if isBraces(n) {
		d.spoil(n, s.path, "expected %s; this setting takes no {{ }} template, but it does take a ${NAME}", wanted)
		return false
	}
	if !d.expect(n, s.path, yaml.ScalarNode, wanted) {
		return false
	}
	d.noteCredential(n, s)
	filled, faults := text{{value: n.Value}}, []error(nil)
	if s.value.Type() != reflect.TypeFor[devices.Code]() && !d.inTestFile {
		filled, faults = d.substitute(n.Value, 0)
		d.filled = append(d.filled, filled.String())
	}
	for _, fault := range faults {
		d.spoil(n, s.path, "%v", fault)
	}
	if faults != nil {
		return false
	}
	if filled.holdsSecret() && s.value.Type() != reflect.TypeFor[devices.Secret]() {
		d.secretAsData = true
	}
	if filled.unset() != nil {
		return d.decodeUnchecked(n, s, filled)
	}
	if filled.String() == "" && !takesEmpty(s, n) {
		d.absent(n, s)
		return false
	}
	if err := d.set(s, filled); err != nil {
		d.spoil(d.whereIs(err, n), s.path, "%v", err)
		return false
	}
	return true
}

// takesEmpty reports whether an empty value is one for s. Otherwise it leaves s
// at its default, which is what ${NAME:-} is written for.
func takesEmpty(s setting, n *yaml.Node) bool {
	switch {
	case s.required:
		return false
	case s.value.Kind() == reflect.String:
		return s.item || n.Value == ""
	}
	return s.item && s.value.Type() == reflect.TypeFor[devices.Template]()
}

func (d *decoder) set(s setting, filled text) (err error) {
	value, name := filled.String(), s.path[len(s.path)-1]
	switch target := s.value.Addr().Interface().(type) {
	case *devices.Expression:
		d.secrets.program(value)
		*target, err = compile(filled, s, d.Limits, (*query.Source).Expression)
		credential := false
		if err == nil && s.jq == jqSent && filled.holdsSecret() {
			*target, credential = d.asCredential(*target, filled, s)
		}
		d.secretInJQ = d.secretInJQ || filled.holdsSecret() && !credential
		return err
	case *devices.Template:
		if *target, err = compile(filled, s, d.Limits, (*query.Source).Template); err == nil {
			literals := strings.Join((*target).Literals(), gap)
			d.secrets.setting(name, literals)
			d.secretInJQ = d.secretInJQ || slices.ContainsFunc(filled, func(p piece) bool {
				return p.secret && strings.Count(value, p.value) > strings.Count(literals, p.value)
			})
		}
		return err
	case *devices.Code:
		d.secrets.program(value)
		*target = query.Code(value, d.Limits)
		return nil
	case *devices.Secret:
		d.secrets.declared(value)
	}
	if s.value.Kind() == reflect.String && s.enum == nil {
		d.secrets.setting(name, value)
	} else {
		d.secrets.embedded(value)
	}
	if s.enum != nil && !slices.Contains(s.enum, value) {
		advice, _ := suggest(value, s.enum)
		return fmt.Errorf("%s is not a choice; %s", filled.shown(), advice)
	}
	if err := parseInto(s.value, value); err != nil {
		return fmt.Errorf("cannot use %s as %s; %w", filled.shown(), describe(s.value), err)
	}
	if s.positive && s.value.IsZero() {
		if s.value.Type() != reflect.TypeFor[time.Duration]() {
			return errors.New("must be more than 0; for no cap, leave it out")
		}
		return errors.New("must be longer than 0")
	}
	return nil
}

func parseInto(v reflect.Value, value string) error {
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		return store(target)(units.ParseDuration(value))
	case *devices.Size:
		return store(target)(units.ParseSize(value))
	}
	trimmed := strings.TrimSpace(value)
	switch {
	case v.Kind() == reflect.String:
		v.SetString(value)
	case v.Kind() == reflect.Bool:
		if !among(strings.ToLower(trimmed), "true false") {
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
		return errors.New("the device declares this setting with a type that channel files do not have")
	}
	return nil
}

// store returns a function that keeps a parser's result unless it failed, so
// that a spoiled setting stays at its default.
func store[T any](target *T) func(T, error) error {
	return func(value T, err error) error {
		if err == nil {
			*target = value
		}
		return err
	}
}

func numberAdvice(err error, advice string) error {
	if errors.Is(err, strconv.ErrRange) {
		return errors.New("it is out of range")
	}
	return errors.New(advice)
}

// compile builds jq or a template. A compiler's error may quote a fragment of a
// secret, which redaction would miss, so it is taken from a copy that has none.
func compile[T any](filled text, s setting, limits query.Limits, build func(*query.Source, query.Limits) (T, error)) (T, error) {
	compiled, err := build(sourceOf(filled, s), limits)
	if err == nil || !filled.holdsSecret() {
		return compiled, placeIn(filled, err)
	}
	masked := slices.Clone(filled)
	for i, p := range masked {
		if p.secret {
			masked[i].value = "0"
		}
	}
	if _, err = build(sourceOf(masked, s), limits); err == nil {
		err = errors.New("the jq is not valid once its secret is filled in; put the ${…} between double quotes")
	}
	return compiled, placeIn(masked, err)
}

func sourceOf(filled text, s setting) *query.Source {
	source := &query.Source{OnReply: s.jq == jqOnReply, FormatsValues: s.jq == jqSent}
	for _, p := range filled {
		if p.variable == "" {
			source.Write(p.value)
		} else {
			source.WriteValue(p.value)
		}
	}
	return source
}

// standIn gives a spoiled setting that is nil some value, so that a Validator
// can rely on what is required, and does not take it for left out.
func standIn(v reflect.Value) {
	if !v.IsZero() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *devices.Expression:
		*target, _ = query.Compile(".", query.Limits{}) // it is valid
	case *devices.Template:
		*target, _ = query.CompileTemplate("{{ . }}", query.Limits{})
	case *devices.Code:
		*target = query.Code("", query.Limits{})
	default:
		if v.Kind() == reflect.Pointer {
			v.Set(newValue(v.Type().Elem()).Addr())
		}
	}
}

// describe names what a setting takes, in a user's words.
func describe(v reflect.Value) string {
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
