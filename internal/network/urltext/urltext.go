// Package urltext escapes text for a request's URL, and detects segments that could change its path.
package urltext

import (
	"fmt"
	"net/url"
	"strings"
)

// EscapeLiteral percent-encodes only the characters that a URL may not contain, such as a space.
func EscapeLiteral(text string) string {
	encoded := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if c >= 0x80 || strings.IndexByte(" \"<>\\^`{|}", c) >= 0 {
			encoded = fmt.Appendf(encoded, "%%%02X", c)
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}

// EscapeQueryValue encodes a value for a query. A space becomes %20, since not every server reads + as one.
func EscapeQueryValue(value string) string {
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}
