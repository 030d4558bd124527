package urltext

import (
	"encoding/hex"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxDecodings is how many servers in a row are assumed to decode one path.
const maxDecodings = 8

// HasParentSegment reports whether some server could read a part of the path as "..".
func HasParentSegment(path string) bool {
	for _, name := range lenientSegments(path) {
		if name == ".." {
			return true
		}
	}
	return false
}

// IsEmptySegment reports whether some server could read a path segment as empty or ".",
// and so route the request to the segment's parent.
func IsEmptySegment(segment string) bool {
	for _, name := range lenientSegments(segment) {
		if name != "" && name != "." {
			return false
		}
	}
	return true
}

// lenientSegments returns a path's segments as the most lenient servers read them. Such a server
// decodes before it routes, perhaps behind proxies that have decoded too. It treats a backslash
// as a slash, normalizes look-alike characters, and ignores parameters and spaces.
func lenientSegments(path string) []string {
	for i := 0; i < maxDecodings && strings.Contains(path, "%"); i++ {
		path = decode(path)
	}
	path = norm.NFKC.String(path)
	path = strings.ReplaceAll(path, `\`, "/")
	names := strings.Split(path, "/")
	for i, name := range names {
		// A name that begins with one of these, such as "#12", is an ordinary one.
		if end := strings.IndexAny(name, ";?#\x00"); end > 0 {
			name = name[:end]
		}
		names[i] = strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	}
	return names
}

// decode removes one layer of percent-encoding. It keeps a % that is not followed by two hex digits.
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
