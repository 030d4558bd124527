package file

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escapeName makes a value into a piece of one file name, and never the same
// piece of two values. It keeps letters, digits, hyphens, underscores and inner
// dots, and percent-encodes the rest.
func escapeName(before, value string) (string, error) {
	if value == "" {
		// Left out, it could make a name vanish, or leave one that is only dots.
		if _, begun := filepath.Split(before); strings.Trim(begun, ".") == "" {
			return "%", nil
		}
		return "", nil
	}
	reserved := !filepath.IsLocal(value) // such as NUL on Windows
	piece := make([]byte, 0, len(value))
	for i := 0; i < len(value); {
		r, size := utf8.DecodeRuneInString(value[i:])
		plain := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || r == '.' && 0 < i && i < len(value)-1
		if plain && (i > 0 || !reserved) {
			piece = append(piece, value[i:i+size]...)
		} else {
			for _, c := range []byte(value[i : i+size]) {
				piece = fmt.Appendf(piece, "%%%02X", c)
			}
		}
		i += size
	}
	return string(piece), nil
}
