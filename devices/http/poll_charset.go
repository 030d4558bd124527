package http

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"mime"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/formats"
)

// setCharset makes jq read the reply in a charset, whatever its Content-Type says.
func (r *reply) setCharset(name string) {
	r.Header.Set("Content-Type", mime.FormatMediaType(cmp.Or(r.mediaType(), "application/json"), map[string]string{"charset": name}))
}

// invalidBytes matches the stand-ins for the bytes of a reply that are not valid UTF-8. It is nil if there are none.
type invalidBytes struct{ *regexp.Regexp }

// hideInvalidBytes replaces each such byte with a random word and its value. jq can then
// read the page, so that only the items that have these bytes fail.
func (r *reply) hideInvalidBytes() invalidBytes {
	charset, err := formats.CharsetOf(r.body, r.charset())
	if err != nil || !charset.IsUTF8() || utf8.Valid(r.body) {
		return invalidBytes{}
	}
	word := rand.Text()[:12]
	var body []byte
	for rest := r.body; len(rest) > 0; {
		character, size := utf8.DecodeRune(rest)
		if character == utf8.RuneError && size == 1 {
			body = fmt.Appendf(body, "%s%02x", word, rest[0])
		} else {
			body = append(body, rest[:size]...)
		}
		if len(body) > len(r.body)+maxInvalidBytes*len(word) {
			return invalidBytes{} // the page as a whole is in another charset, or is not text
		}
		rest = rest[size:]
	}
	r.body = body
	return invalidBytes{regexp.MustCompile(word + "[0-9a-f]{2}")}
}

const maxInvalidBytes = 10_000

// restore returns a part of the reply with its own bytes, and reports whether any of them is invalid.
func (b invalidBytes) restore(text []byte) (_ []byte, isInvalid bool) {
	if b.Regexp == nil {
		return text, false
	}
	restored := b.ReplaceAllFunc(text, func(standIn []byte) []byte {
		value, _ := strconv.ParseUint(string(standIn[len(standIn)-2:]), 16, 8) // the pattern has two hex digits
		return []byte{byte(value)}
	})
	return restored, !bytes.Equal(restored, text)
}
