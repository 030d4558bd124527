// Package redact masks secrets in text that is logged or kept, and finds them in data.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/internal/urltext"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// A Redactor knows a fixed set of secrets. A nil Redactor knows none.
type Redactor struct {
	secrets  []secret
	replacer *strings.Replacer
}

// A secret is a value with the forms in which it is looked for.
type secret struct {
	value string
	forms [][]byte
}

func (s secret) in(data []byte) bool {
	return slices.ContainsFunc(s.forms, func(form []byte) bool { return bytes.Contains(data, form) })
}

// New returns a Redactor for the secrets, as they are and as they would be
// escaped in a URL, in JSON or in a quoted error. It is nil if there are none.
func New(values ...string) *Redactor {
	r := new(Redactor)
	var all []string
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if strings.TrimSpace(value) == "" {
			continue
		}
		s := secret{value: value}
		for _, form := range formsOf(value) {
			s.forms = append(s.forms, []byte(form))
			all = append(all, form)
		}
		r.secrets = append(r.secrets, s)
	}
	if r.secrets == nil {
		return nil
	}
	// The longest goes first, so that a secret which begins with another is hidden whole.
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	pairs := make([]string, 0, 2*len(all))
	for _, form := range all {
		pairs = append(pairs, form, Mask)
	}
	r.replacer = strings.NewReplacer(pairs...)
	return r
}

func formsOf(value string) []string {
	inJSON, _ := json.Marshal(value) // a string always encodes
	quoted := strconv.Quote(value)
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value), urltext.Literal(value), urltext.QueryValue(value),
		string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1],
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// Join returns a Redactor for the secrets of all the given ones.
func Join(redactors ...*Redactor) *Redactor {
	var values []string
	for _, r := range redactors {
		values = append(values, r.Secrets()...)
	}
	return New(values...)
}

// Secrets returns the secrets themselves.
func (r *Redactor) Secrets() []string {
	if r == nil {
		return nil
	}
	values := make([]string, len(r.secrets))
	for i, s := range r.secrets {
		values[i] = s.value
	}
	return values
}

// Holds reports whether any of the data holds a secret.
func (r *Redactor) Holds(data ...[]byte) bool { return r.Gained(nil, data) }

// Gained reports whether after holds a secret that before does not hold.
func (r *Redactor) Gained(before, after [][]byte) bool {
	if r == nil {
		return false
	}
	return slices.ContainsFunc(r.secrets, func(s secret) bool {
		return slices.ContainsFunc(after, s.in) && !slices.ContainsFunc(before, s.in)
	})
}

// String returns s with every secret masked.
func (r *Redactor) String(s string) string {
	if r == nil || s == "" || !r.Holds([]byte(s)) {
		return s
	}
	return r.replacer.Replace(s)
}

// Bytes returns b with every secret masked, and leaves b itself as it is.
func (r *Redactor) Bytes(b []byte) []byte {
	if !r.Holds(b) {
		return b
	}
	return []byte(r.replacer.Replace(string(b)))
}
