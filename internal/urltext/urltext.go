// Package urltext says how text is spelt in a request's URL, for those who send it and those who mask it.
package urltext

import (
	"fmt"
	"net/url"
	"strings"
)

// Literal encodes what an author may write but a URL may not hold, such as a space, and nothing else.
func Literal(text string) string {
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

// QueryValue encodes a value for a query. A space becomes %20, since not every server reads + as one.
func QueryValue(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
