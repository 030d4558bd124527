package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
)

// A placeholder replaces a variable or secret that is not set, so that a channel can be
// validated, tested and replayed without it. No rule is checked on a setting that contains one.
// The device must still be able to open, so the setting declares which form its value needs.

const placeholderPrefix = "placeholder0"

// A placeholderForm is a value of the struct tag `placeholder`.
type placeholderForm string

const (
	// formWord is the default: 32 letters and digits, which are valid as a name,
	// a host, a token, and a key in base64.
	formWord placeholderForm = "word"
	// formURL is https://WORD.invalid.
	formURL placeholderForm = "url"
	// formNameOrURL is formURL if the value contains a slash, and formWord if it does not.
	formNameOrURL placeholderForm = "name-or-url"
	// formPostgres is postgres://WORD.invalid/db.
	formPostgres placeholderForm = "postgres"
	// formAddress is WORD.invalid:1.
	formAddress placeholderForm = "address"
	// formNumber is 1.
	formNumber placeholderForm = "number"
)

// formsByKey gives the form of a setting that has no tag, by the last word of its key.
// So a custom device needs no tag for a setting with a usual name, such as base_url.
var formsByKey = map[string]placeholderForm{
	"url":      formURL,
	"uri":      formURL,
	"endpoint": formURL,
	"webhook":  formURL,
	"slack":    formURL,
	"dsn":      formPostgres,
	"listen":   formAddress,
	"address":  formAddress,
	"addr":     formAddress,
	"port":     formNumber,
}

// formOf returns the form of the setting with this key and tag in the struct owner.
func formOf(owner any, key string, tag reflect.StructTag) placeholderForm {
	if form := tag.Get("placeholder"); form != "" {
		return placeholderForm(form)
	}
	if _, ok := owner.(devices.Validator); !ok {
		return formWord // a struct without a Validator accepts any text
	}
	words := splitWords(key)
	if len(words) == 0 {
		return formWord
	}
	return cmp.Or(formsByKey[words[len(words)-1]], formWord)
}

var (
	// beforePortPattern matches an address or a connection string that ends where its port begins.
	beforePortPattern = regexp.MustCompile(`^(\w+://)?[^/?#]*:$|\bport=$`)
	// beforeHostPattern matches text that is still part of a URL's user and password.
	beforeHostPattern = regexp.MustCompile(`^[^/?#]*@`)
)

// render returns the text of one placeholder in a value of this form. word is the
// placeholder in formWord, and before and after are the rest of the value.
func (f placeholderForm) render(before, word, after string) string {
	if f == formNameOrURL && strings.Contains(before+after, "/") {
		f = formURL
	}
	if f == formNumber {
		return "1"
	}
	if f != formURL && f != formPostgres && f != formAddress {
		return word
	}
	isPort := beforePortPattern.MatchString(before) && !beforeHostPattern.MatchString(after)
	isScheme := strings.HasPrefix(after, "://")
	switch {
	case isPort:
		return "1"
	case before != "":
		return word
	case f == formURL && isScheme:
		return "https"
	case f == formURL:
		return "https://" + word + ".invalid"
	case f == formPostgres && isScheme:
		return "postgres"
	case f == formPostgres:
		return "postgres://" + word + ".invalid/db"
	case strings.Contains(after, ":"):
		return word // the address has its port already
	}
	return word + ".invalid:1"
}

// HasRealSecrets reports whether the channel has a secret that is not a placeholder.
func (c *Channel) HasRealSecrets() bool {
	return slices.ContainsFunc(c.Redactor.Secrets(), func(secret string) bool {
		return !strings.Contains(secret, placeholderPrefix)
	})
}

// placeholder returns the placeholder of a variable, in formWord. It depends only on the name.
func (s *substituter) placeholder(name string, secret bool) text {
	digest := sha256.Sum256([]byte(name))
	value := fmt.Sprintf("%s%x", placeholderPrefix, digest[:10])
	if secret {
		s.secrets.addDeclared(value)
	}
	return text{{value: value, variable: name, secret: secret, unset: true}}
}

// unsetVariables returns the sorted names of the variables that were replaced by placeholders.
func (t text) unsetVariables() (names []string) {
	for _, p := range t {
		if p.unset {
			names = append(names, p.variable)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// inForm returns a copy of t whose placeholders fit a value of the given form.
func (t text) inForm(form placeholderForm) text {
	t = slices.Clone(t)
	for i, p := range t {
		if p.unset {
			t[i].value = form.render(t[:i].String(), p.value, t[i+1:].String())
		}
	}
	return t
}

// withZeroPlaceholders returns a copy of t in which each placeholder is 0.
func (t text) withZeroPlaceholders() text {
	t = slices.Clone(t)
	for i, p := range t {
		if p.unset {
			t[i].value = "0"
		}
	}
	return t
}

// decodeUnchecked decodes a value that contains a placeholder. A text setting gets the
// placeholder; a number or an enum keeps its default. No rule is checked on the setting,
// but its jq must still compile.
func (d *decoder) decodeUnchecked(n *yaml.Node, s setting, filled text) bool {
	unset := filled.unsetVariables()
	if s.isPath() {
		d.findings.reject(n, s.path, "nothing can be checked without this file; set %s", strings.Join(unset, " and "))
		return false
	}
	d.findings.skipped.add(s.path)
	d.unchecked = append(d.unchecked, d.findings.at(n, s.path, "not checked without %s", strings.Join(unset, " and ")))
	if !s.isText() || s.enum != nil {
		return false
	}
	err := d.setValue(s, filled.inForm(s.form))
	if err == nil {
		d.unsetVariables[n] = unset
		return true
	}
	// Only jq can fail here. Outside of its strings a word does not compile, but a number does.
	err = d.setValue(s, filled.withZeroPlaceholders())
	if err != nil {
		d.findings.report(d.doc.errorPosition(err, n), s.path, "%v", err)
		return false
	}
	return true
}
