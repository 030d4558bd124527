package file

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escapeName escapes a value for use within one file name. Different values
// always give different results. It keeps the characters of ordinary names, and
// percent-encodes the rest, and a dot or a space at either end.
func escapeName(before, value string) (string, error) {
	if value == "" {
		// An empty value must not make the whole name empty, or only dots.
		_, begun := filepath.Split(before)
		if strings.Trim(begun, ".") == "" {
			return "%", nil
		}
		return "", nil
	}
	reserved := !filepath.IsLocal(value) // such as NUL on Windows
	piece := make([]byte, 0, len(value))
	for i := 0; i < len(value); {
		r, size := utf8.DecodeRuneInString(value[i:])
		isAtEdge := i == 0 || i == len(value)-1
		plain := isNameCharacter(r) && (!isAtEdge || (r != '.' && r != ' '))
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

// isNameCharacter leaves out +, which a path can have between placeholders to keep their values apart.
func isNameCharacter(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_. (),=@#", r) || unicode.Is(unicode.Mn, r)
}
