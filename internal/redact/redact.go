// Package redact keeps secrets out of whatever is logged, kept or shown.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sluice-engine/sluice/internal/urltext"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// A Redactor replaces a set of secrets. A nil Redactor changes nothing.
type Redactor struct{ set atomic.Pointer[set] }

type set struct {
	forms    []string
	replacer *strings.Replacer
}

// New returns a Redactor for the secrets, as they are and as they would be
// escaped in a URL, in JSON or in a quoted error. It is nil if there are none.
func New(secrets ...string) *Redactor {
	var forms []string
	for _, s := range secrets {
		if strings.TrimSpace(s) == "" {
			continue
		}
		inJSON, _ := json.Marshal(s) // a string always encodes
		quoted := strconv.Quote(s)
		forms = append(forms, s, url.QueryEscape(s), url.PathEscape(s), urltext.Literal(s), urltext.QueryValue(s),
			string(inJSON[1:len(inJSON)-1]), quoted[1:len(quoted)-1])
	}
	if forms == nil {
		return nil
	}
	r := new(Redactor)
	r.set.Store(newSet(forms))
	return r
}

// Include adds the secrets of others. r may be in use meanwhile, but not by another Include.
func (r *Redactor) Include(others ...*Redactor) {
	forms := slices.Clone(r.forms())
	for _, other := range others {
		forms = append(forms, other.forms()...)
	}
	r.set.Store(newSet(forms))
}

func (r *Redactor) forms() []string {
	if r != nil {
		if s := r.set.Load(); s != nil {
			return s.forms
		}
	}
	return nil
}

func newSet(forms []string) *set {
	// The longest goes first, so that a secret which begins with another is hidden whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	forms = slices.Compact(forms)
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range forms {
		pairs = append(pairs, form, Mask)
	}
	return &set{forms, strings.NewReplacer(pairs...)}
}

// String returns s with every secret masked.
func (r *Redactor) String(s string) string {
	if !slices.ContainsFunc(r.forms(), func(form string) bool { return strings.Contains(s, form) }) {
		return s
	}
	return r.set.Load().replacer.Replace(s)
}

// Bytes returns b with every secret masked, and leaves b itself as it is.
func (r *Redactor) Bytes(b []byte) []byte {
	if !slices.ContainsFunc(r.forms(), func(form string) bool { return bytes.Contains(b, []byte(form)) }) {
		return b
	}
	return []byte(r.String(string(b)))
}
