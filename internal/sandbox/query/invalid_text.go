package query

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
)

// A jq string may have any bytes, as $body and @base64d give them. JSON cannot, and
// gojq writes U+FFFD in their place. The checks here make that an error.

func errNotText() error {
	return permanent("jq would replace bytes that are not UTF-8; set charset and use $text to read them as text, or use $body | @base64 to keep them")
}

// checkNestedText refuses an array or an object that has a string which is not UTF-8.
func checkNestedText(value any) error {
	if _, isString := value.(string); !isString && anyString(value, func(s string) bool { return !utf8.ValidString(s) }) {
		return errNotText()
	}
	return nil
}

// checkReplaced refuses a result in which a function such as tojson has replaced some bytes of $body.
func (e *expression) checkReplaced(m *devices.Message, value any) error {
	if !slices.Contains(e.variables, "$body") || utf8.Valid(m.Body()) {
		return nil
	}
	isReplaced := func(s string) bool {
		return utf8.ValidString(s) && (strings.Contains(s, "\uFFFD") || strings.Contains(s, `\ufffd`))
	}
	if anyString(value, isReplaced) {
		return errNotText()
	}
	return nil
}

// anyString reports whether a string or a key within value matches.
func anyString(value any, matches func(string) bool) bool {
	switch value := value.(type) {
	case string:
		return matches(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyString(item, matches) })
	case map[string]any:
		for key, item := range value {
			if matches(key) || anyString(item, matches) {
				return true
			}
		}
	}
	return false
}
