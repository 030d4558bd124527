package mail

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
)

var errNotText = errors.New("it has bytes that are not UTF-8; read the body as $text, which is decoded")

// headerText returns text as one line, for a header. limit is in bytes.
func headerText(text string, limit int) (string, error) {
	if len(text) > limit {
		return "", fmt.Errorf("it has %d bytes, and the limit is %d", len(text), limit)
	}
	if !utf8.ValidString(text) {
		return "", errNotText
	}
	isBreak := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }
	return strings.TrimSpace(strings.Join(strings.FieldsFunc(text, isBreak), " ")), nil
}

// htmlEscapes escapes each value, so that it is safe in text and in a quoted attribute.
func htmlEscapes(t format.Template) []format.Escape {
	escapes := make([]format.Escape, len(t.Placeholders))
	for i, p := range t.Placeholders {
		escapes[i] = func(value devices.Value) (string, error) { return html.EscapeString(value.Data), nil }
		if p.Last == "@html" {
			escapes[i] = format.Unescaped // jq has escaped it
		}
	}
	return escapes
}

// insideTagPattern matches HTML that ends within a tag, but not within an attribute's quotes.
var insideTagPattern = regexp.MustCompile(`</?[a-zA-Z]([^<>"']|"[^"]*"|'[^']*')*$`)

// htmlProblems refuses a placeholder whose value could add an attribute. The template may be nil.
func htmlProblems(t devices.Template) []devices.Problem {
	if t == nil {
		return nil
	}
	literals := t.Literals()
	before := ""
	for i, literal := range literals[:len(literals)-1] {
		before += literal + "x"
		if insideTagPattern.MatchString(before) {
			text := fmt.Sprintf(`placeholder %d is within a tag: put it in an attribute's quotes, as in href="{{ .link }}", or write &lt; for a < that is text`, i+1)
			return devices.Require(false, text, "html")
		}
	}
	return nil
}
