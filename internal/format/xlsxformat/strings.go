package xlsxformat

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// sharedStrings are the texts that cells refer to by index. They are joined, which saves memory if they are short.
type sharedStrings struct {
	text strings.Builder
	ends []uint32
}

func (t *sharedStrings) read(ctx context.Context, a *archive, part string) error {
	var buffer []byte
	err := a.scan(ctx, part, "sst", maxStringsPart(a.size), func(s *scanner, e element) {
		if e.name != "si" {
			return
		}
		buffer = appendRichText(buffer[:0], s)
		t.text.WriteString(unescape(string(buffer)))
		t.ends = append(t.ends, uint32(t.text.Len()))
	})
	if err != nil {
		return fmt.Errorf("reading the shared strings: %w", err)
	}
	return nil
}

func (t *sharedStrings) get(index string) (string, error) {
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(t.ends) {
		return "", damaged("there is no shared string %.32q", index)
	}
	var start uint32
	if i > 0 {
		start = t.ends[i-1]
	}
	return t.text.String()[start:t.ends[i]], nil
}

// appendRichText appends the text of a string and of its runs. It leaves out the phonetic runs.
func appendRichText(out []byte, s *scanner) []byte {
	for e := range s.children() {
		switch e.name {
		case "t":
			out = s.appendText(out)
		case "r":
			out = appendRichText(out, s)
		}
	}
	return out
}

// escapesPattern matches adjacent escapes, because two of them can be one character.
var escapesPattern = regexp.MustCompile(`(?:_x[0-9A-Fa-f]{4}_)+`)

// unescape replaces escapes such as _x000D_, each of which is a UTF-16 code unit.
func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapesPattern.ReplaceAllStringFunc(text, func(escapes string) string {
		var units []uint16
		for ; escapes != ""; escapes = escapes[len("_x000D_"):] {
			// The pattern has checked the digits.
			unit, _ := strconv.ParseUint(escapes[2:6], 16, 16)
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
