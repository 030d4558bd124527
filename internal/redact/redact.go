// Package redact masks secrets in text that is logged or stored, and finds them in data.
package redact

import (
	"slices"
	"strings"
)

// Mask is the text that replaces a secret.
const Mask = "[redacted]"

// A Redactor knows a fixed set of secrets. A nil Redactor knows none.
type Redactor struct {
	secrets []secret
}

// New returns a Redactor for the secrets, as they are and as they may be escaped
// in a URL, in JSON, in HTML or XML, or in a quoted error. It is nil if there are none.
func New(values ...string) *Redactor {
	r := new(Redactor)
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		if strings.TrimSpace(value) != "" {
			r.secrets = append(r.secrets, secret(value))
		}
	}
	if r.secrets == nil {
		return nil
	}
	return r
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
		values[i] = string(s)
	}
	return values
}

// ContainsSecret reports whether any of the data contains a secret.
func (r *Redactor) ContainsSecret(data ...[]byte) bool { return r.HasNewSecret(nil, data) }

// HasNewSecret reports whether after contains a secret that before does not contain.
func (r *Redactor) HasNewSecret(before, after [][]byte) bool {
	if r == nil {
		return false
	}
	return slices.ContainsFunc(r.secrets, func(s secret) bool {
		return slices.ContainsFunc(after, s.occursIn) && !slices.ContainsFunc(before, s.occursIn)
	})
}

// String returns s with every secret masked.
func (r *Redactor) String(s string) string {
	if r == nil || s == "" || !r.ContainsSecret([]byte(s)) {
		return s
	}
	return string(r.mask([]byte(s)))
}

// Bytes returns b with every secret masked, and leaves b itself as it is.
func (r *Redactor) Bytes(b []byte) []byte {
	if !r.ContainsSecret(b) {
		return b
	}
	return r.mask(b)
}

func (r *Redactor) mask(text []byte) []byte {
	masked := make([]byte, 0, len(text))
	for len(text) > 0 {
		// Take the longest match, so that a secret which begins with another secret is masked completely.
		length := 0
		for _, s := range r.secrets {
			if text[0] == s[0] || startsEscape(text[0]) {
				length = max(length, s.lengthAt(text))
			}
		}
		if length > 0 {
			masked = append(masked, Mask...)
			text = text[length:]
		} else {
			masked = append(masked, text[0])
			text = text[1:]
		}
	}
	return masked
}
