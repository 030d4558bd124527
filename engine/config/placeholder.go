package config

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
)

const placeholderPrefix = "placeholder0"

// HasRealSecrets reports whether any of the channel's secrets is set, and so is no placeholder.
func (c *Channel) HasRealSecrets() bool {
	return slices.ContainsFunc(c.Redactor.Secrets(), func(secret string) bool { return !strings.Contains(secret, placeholderPrefix) })
}

// placeholder stands for a variable that is not at hand. Its 32 letters and
// digits make a name, a host, a token, and in base64 a key.
func (d *decoder) placeholder(name string, secret bool) text {
	digest := sha256.Sum256([]byte(name))
	value := fmt.Sprintf("%s%x", placeholderPrefix, digest[:10])
	if secret {
		d.secrets.declared(value)
	}
	return text{{value: value, variable: name, secret: secret, unset: true}}
}

// unset returns the names of the variables that placeholders stand for.
func (t text) unset() (names []string) {
	for _, p := range t {
		if p.unset {
			names = append(names, p.variable)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reshaped returns t with its first placeholders in the given forms, and any
// further ones in the last. A * in a form is the placeholder itself.
func (t text) reshaped(forms ...string) text {
	t = slices.Clone(t)
	for i, p := range t {
		if p.unset {
			t[i].value = strings.Replace(forms[0], "*", p.value, 1)
			forms = forms[min(1, len(forms)-1):]
		}
	}
	return t
}

// decodeUnchecked takes a value that holds a placeholder. Text gets the
// placeholder, and a number or a choice keeps its default. The setting counts
// as spoiled, so no rule is held against it, but its jq must still compile.
func (d *decoder) decodeUnchecked(n *yaml.Node, s setting, filled text) bool {
	d.spoiled.add(s.path)
	d.unchecked = append(d.unchecked, Finding{d.file, n.Line, n.Column,
		fmt.Sprintf("%s: not checked without %s", s.path, strings.Join(filled.unset(), " and "))})
	if !isText(s.value) || s.enum != nil {
		return false
	}
	if d.set(s, filled) == nil {
		d.stoodIn[n] = filled
		return true
	}
	// Outside of jq's strings the placeholder is no value, but a number is.
	err := d.set(s, filled.reshaped("0"))
	if err != nil {
		d.report(d.whereIs(err, n), s.path, "%v", err)
	}
	return err == nil
}

// fitPlaceholders gives a setting's placeholders the form with which the targets
// have the fewest problems, so that a device can be opened with them.
func (d *decoder) fitPlaceholders(s setting, filled text, targets []any) {
	const url, dsn = "https://*.invalid", "postgres://*.invalid/db"
	problems := func() (count int) {
		for _, target := range targets {
			if validator, ok := target.(devices.Validator); ok {
				count += len(validator.Validate())
			}
		}
		return count
	}
	if !isText(s.value) {
		return
	}
	best, fewest := filled, problems()
	for _, forms := range [][]string{{url, "*"}, {dsn, "*"}, {"*.invalid:1", "*"}, {"*", "1"}, {url, "1"}, {"1"}} {
		if next := filled.reshaped(forms...); fewest > 0 && d.set(s, next) == nil {
			if count := problems(); count < fewest {
				best, fewest = next, count
			}
		}
	}
	_ = d.set(s, best) // it has been set once without an error
}

func isText(v reflect.Value) bool { return v.Kind() == reflect.String || v.Kind() == reflect.Interface }
