package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/network/urltext"
)

// withEscapedInstanceValues percent-encodes each value of an instance that begins in a URL's path or query.
// A value in the path keeps its slashes. One that begins earlier, such as a base URL, stays as it is.
func (t text) withEscapedInstanceValues() text {
	escaped := slices.Clone(t)
	var escape func(string) string
	for i, p := range t {
		if i == 0 || p.instanceKey != t[i-1].instanceKey {
			escape = escapeAfter(escaped[:i].String())
		}
		if p.instanceKey != "" && escape != nil {
			escaped[i].value = escape(p.value)
		}
	}
	return escaped
}

// escapeAfter returns the escape for a value that follows the start of a URL, or nil if it needs none.
func escapeAfter(start string) func(string) string {
	_, afterScheme, _ := strings.Cut(start, "://")
	switch {
	case strings.LastIndex(start, "{{") > strings.LastIndex(start, "}}"):
		return nil // a placeholder's result is escaped for each message
	case strings.ContainsAny(afterScheme, "?#"):
		return urltext.EscapeQueryValue
	case strings.Contains(afterScheme, "/"):
		return func(value string) string { return strings.ReplaceAll(url.PathEscape(value), "%2F", "/") }
	}
	return nil
}
