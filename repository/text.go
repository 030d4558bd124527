package repository

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxLabel keeps an index entry far below PostgreSQL's limit.
const maxLabel = 256

// Label returns the form in which a key, a field's value or a source id is
// stored and indexed. Text of up to 256 bytes is its own label. Anything
// longer, or not valid as text, becomes a readable prefix and a digest of the
// whole, so that different values stay different and none can fail a commit.
// A label is its own label.
func Label(s string) string {
	if len(s) <= maxLabel && isText(s) {
		return s
	}
	digest := sha256.Sum256([]byte(s))
	prefix := text(s[:min(len(s), 200)])
	return strings.ToValidUTF8(prefix[:min(len(prefix), 200)], "") + "…" + hex.EncodeToString(digest[:16])
}

// PartID returns the source id of a part of the message with the given one.
func PartID(sourceID string, position int) string {
	if sourceID == "" {
		return ""
	}
	return Label(sourceID + "#" + strconv.Itoa(position))
}

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// text makes s fit for a text column.
func text(s string) string {
	if isText(s) {
		return s
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
