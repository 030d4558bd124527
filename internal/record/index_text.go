package record

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxIndexText keeps an index entry far below PostgreSQL's limit.
const maxIndexText = 256

// IndexText returns the form in which a key, a field's value or a source id is
// stored and indexed. Text of up to 256 bytes is unchanged. Anything
// longer, or not valid as text, becomes a readable prefix and a digest of the
// whole, so that different values stay different and none can fail a commit.
// Applying IndexText to its own result changes nothing.
func IndexText(s string) string {
	if len(s) <= maxIndexText && isText(s) {
		return s
	}
	digest := sha256.Sum256([]byte(s))
	prefix := ValidText(s[:min(len(s), 200)])
	return strings.ToValidUTF8(prefix[:min(len(prefix), 200)], "") + "…" + hex.EncodeToString(digest[:16])
}

// PartID returns the source id of a part of the message with the given one.
func PartID(sourceID string, position int) string {
	if sourceID == "" {
		return ""
	}
	return IndexText(sourceID + "#" + strconv.Itoa(position))
}

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// ValidText replaces the bytes that a PostgreSQL text column does not accept.
func ValidText(s string) string {
	if isText(s) {
		return s
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
