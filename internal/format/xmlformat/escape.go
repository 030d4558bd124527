package xmlformat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
)

// A reader of XML turns a CR into LF, and any line end or tab in an attribute into a space. So those are escaped too.
var (
	textEscaper      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
	attributeEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;", "\n", "&#10;", "\t", "&#9;", `"`, "&quot;", "'", "&apos;")
	cdataEscaper     = strings.NewReplacer("]]>", "]]]]><![CDATA[>")
)

func checkCharacters(text string) error {
	for _, r := range text {
		if (r < ' ' && r != '\t' && r != '\n' && r != '\r') || r == 0xFFFE || r == 0xFFFF {
			return fmt.Errorf("a value has the character %U, which XML cannot hold", r)
		}
	}
	return nil
}

func appendEscaped(out []byte, text string, escaper *strings.Replacer) ([]byte, error) {
	return append(out, escaper.Replace(text)...), checkCharacters(text)
}

func appendBinding(out []byte, b binding) []byte {
	out = append(out, " xmlns"...)
	if b.prefix != "" {
		out = append(out, ':')
		out = append(out, b.prefix...)
	}
	out = append(out, `="`...)
	out = append(out, attributeEscaper.Replace(b.uri)...)
	return append(out, '"')
}

var (
	templatePattern = regexp.MustCompile(`(?s)^\s*<[\pL_?!].*>\s*$`)
	tagPattern      = regexp.MustCompile(`<[\pL_/!]`)
)

func isTemplate(literals []string) bool {
	return templatePattern.MatchString(strings.Join(literals, "x"))
}

// A markup is the kind of text that a template has reached. Its value is the text that ends it.
type markup string

const (
	inText        markup = ""
	inTag         markup = ">"
	inDoubleQuote markup = `"`
	inSingleQuote markup = "'"
	inCDATA       markup = "]]>"
	inComment     markup = "-->"
)

// after returns the markup that follows text.
func (p markup) after(text string) markup {
	for ; text != ""; text = text[1:] {
		switch {
		case p == inText && strings.HasPrefix(text, "<![CDATA["):
			p = inCDATA
		case p == inText && strings.HasPrefix(text, "<!--"):
			p = inComment
		case p == inText && text[0] == '<':
			p = inTag
		case p == inTag && (text[0] == '"' || text[0] == '\''):
			p = markup(text[:1])
		case p == inText || !strings.HasPrefix(text, string(p)):
		case p == inDoubleQuote || p == inSingleQuote:
			p = inTag
		default:
			p = inText
		}
	}
	return p
}

func escapes(t format.Template) []format.Escape {
	all := make([]format.Escape, len(t.Placeholders))
	at := inText
	for i, p := range t.Placeholders {
		at = at.after(t.Literals[i])
		all[i] = at.escape
		if slices.Contains(p.Filters, "@html") || (!t.Declared && at != inCDATA && writesMarkup(p)) {
			all[i] = format.Unescaped
		}
	}
	return all
}

// writesMarkup reports whether a placeholder is meant to give XML: it gives the whole body, or has tags of its own.
func writesMarkup(p format.Placeholder) bool {
	return p.IsBody || slices.ContainsFunc(p.Strings, tagPattern.MatchString)
}

func (p markup) escape(value devices.Value) (string, error) {
	text := value.Data
	switch p {
	case inText:
		text = textEscaper.Replace(text)
	case inDoubleQuote, inSingleQuote:
		text = attributeEscaper.Replace(text)
	case inCDATA:
		text = cdataEscaper.Replace(text)
	case inComment:
		if strings.Contains(text+"-", "--") {
			return "", errors.New("a value in an XML comment cannot have -- or end in -")
		}
	case inTag:
		if !isName("x" + text) {
			return "", errors.New("a value within a tag must be a name; put an attribute's value in quotes")
		}
	}
	return text, checkCharacters(text)
}
