package urltext

import (
	"encoding/hex"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxDecodings is how many servers in a row are assumed to decode one path.
const maxDecodings = 8

// Climbs reports whether some server could read a part of the path as "..".
func Climbs(path string) bool {
	for _, name := range lenientNames(path) {
		if name == ".." {
			return true
		}
	}
	return false
}

// Vanishes reports whether some server could read a path segment as empty or ".",
// and so take the request to be about the segment's parent.
func Vanishes(segment string) bool {
	for _, name := range lenientNames(segment) {
		if name != "" && name != "." {
			return false
		}
	}
	return true
}

// lenientNames returns a path's names as the most lenient servers read them. Such a
// server decodes before it routes, perhaps behind proxies that have done so too. It takes
// a backslash for a slash, folds look-alike characters, and ignores parameters and spaces.
func lenientNames(path string) []string {
	for i := 0; i < maxDecodings && strings.Contains(path, "%"); i++ {
		path = decode(path)
	}
	names := strings.Split(strings.ReplaceAll(norm.NFKC.String(path), `\`, "/"), "/")
	for i, name := range names {
		// A name that begins with one of these, such as "#12", is an ordinary one.
		if end := strings.IndexAny(name, ";?#\x00"); end > 0 {
			name = name[:end]
		}
		names[i] = strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	}
	return names
}

// decode undoes one layer of percent-encoding, and keeps a % that begins none.
func decode(text string) string {
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if c, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				decoded = append(decoded, c[0])
				i += 2
				continue
			}
		}
		decoded = append(decoded, text[i])
	}
	return string(decoded)
}
