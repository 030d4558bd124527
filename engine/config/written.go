package config

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// withheld stands for a file in which a secret was not where the parser said.
const withheld = "# This file is not shown, because a secret in it could not be masked.\n"

var (
	commentPattern = regexp.MustCompile(`(?m)(?:^|\s)#.*`)
	pairPattern    = regexp.MustCompile(`([\w-]+): +['"]?([^'",}]+)`)
	// preamblePattern is the anchor, the tag and the comments that may come before a scalar.
	preamblePattern = regexp.MustCompile(`^(?:[&!]\S*\s+|#.*\s+)*`)
	headerPattern   = regexp.MustCompile(`^[|>].*\s*`)
	quotedPattern   = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
)

// noteCredential remembers a scalar that is a secret as a whole, however short.
func (d *decoder) noteCredential(n *yaml.Node, s setting) {
	isText := s.value.Kind() == reflect.String && s.enum == nil || s.value.Type() == reflect.TypeFor[devices.Template]()
	isLiteral := !strings.Contains(n.Value, "${") && !strings.Contains(n.Value, "{{")
	if s.value.Type() == reflect.TypeFor[devices.Secret]() || isText && isLiteral && looksSecret(s.path[len(s.path)-1], n.Value) {
		d.credentials[n] = true
	}
}

// written returns a file's text with its secrets masked. It looks for them in
// the parsed values, since escapes and folded lines change how one is spelled.
func (d *decoder) written(data []byte, root *yaml.Node) string {
	text := plainText(data)
	redactor := d.writtenSecrets(text, root)

	var out strings.Builder
	at, done, lost := cursor{text: text, line: 1, column: 1}, 0, false
	eachScalar(root, "", func(_ string, n *yaml.Node) {
		masked := redactor.String(n.Value)
		if d.credentials[n] {
			masked = onlyReferences(n.Value)
		}
		if masked == n.Value {
			return
		}
		from, to, found := spelling(text, at.seek(n.Line, n.Column), n)
		if lost = lost || !found || from < done; lost {
			return
		}
		shown := redactor.String(text[from:to])
		quote := ""
		if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
			quote = text[from : from+1]
		}
		if squeeze(shown) != quote+squeeze(masked)+quote {
			if shown = quote + masked + quote; strings.Contains(masked, "\n") {
				shown = strconv.Quote(masked)
			}
		}
		out.WriteString(redactor.String(text[done:from]) + shown)
		done = to
	})
	if lost {
		return withheld
	}
	return out.String() + redactor.String(text[done:])
}

// writtenSecrets adds, to the secrets in use, those in comments and in defaults that the environment overrides.
func (d *decoder) writtenSecrets(text string, root *yaml.Node) *redact.Redactor {
	bare := Loader{Env: func(string) (string, bool) { return "", true }}.newDecoder(d.file)
	eachScalar(root, "", func(key string, n *yaml.Node) {
		if !strings.Contains(n.Value, "${") {
			return
		}
		filled, _ := bare.substitute(n.Value, 0) // a script's source need not be valid here
		for i := range filled {
			if filled[i].variable != "" {
				filled[i].value = gap
			}
		}
		bare.secrets.setting(key, filled.String())
	})
	for _, comment := range commentPattern.FindAllString(text, -1) {
		if strings.Contains(comment, "${") {
			continue
		}
		bare.secrets.embedded(comment)
		for _, pair := range pairPattern.FindAllStringSubmatch(comment, -1) {
			bare.secrets.setting(pair[1], pair[2])
		}
	}
	all := slices.Concat(bare.secrets, d.secrets)
	for _, secret := range all {
		all = append(all, strings.ReplaceAll(secret, "${", "$${"))
	}
	return redact.New(all...)
}

// eachScalar visits the scalars in the order of the file, each with the key that it stands under.
func eachScalar(n *yaml.Node, key string, visit func(key string, n *yaml.Node)) {
	if n.Kind == yaml.ScalarNode {
		visit(key, n)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode {
			if key = ""; i%2 == 1 {
				key = n.Content[i-1].Value
			}
		}
		eachScalar(child, key, visit)
	}
}

// onlyReferences masks all of a value but the names in its ${…}.
func onlyReferences(value string) string {
	mask := func(literal string) string {
		if strings.TrimSpace(literal) == "" {
			return literal
		}
		return redact.Mask
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(value, "${")
		end := closingBrace(after)
		if !found || end < 0 || strings.HasSuffix(before, "$") {
			return out.String() + mask(value)
		}
		name, fallback, hasFallback := strings.Cut(after[:end], ":-")
		if hasFallback {
			name += ":-" + mask(fallback)
		}
		out.WriteString(mask(before) + "${" + name + "}")
		value = after[end+1:]
	}
}

// spelling finds the stretch of text that spells the scalar n, which begins at start.
func spelling(text string, start int, n *yaml.Node) (from, to int, found bool) {
	from = start + len(preamblePattern.FindString(text[start:]))
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		to = from + len(quotedPattern.FindString(text[from:]))
		return from, to, to > from
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		from += len(headerPattern.FindString(text[from:]))
	}
	// Without quotes there are no escapes, so only white space can differ.
	to = from
	for word := range strings.FieldsSeq(n.Value) {
		rest, ok := strings.CutPrefix(strings.TrimLeftFunc(text[to:], unicode.IsSpace), word)
		if !ok {
			return 0, 0, false
		}
		to = len(text) - len(rest)
	}
	return from, to, true
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), "") }

// A cursor turns the parser's lines and columns into offsets, going forwards only.
type cursor struct {
	text                 string
	offset, line, column int
}

func (c *cursor) seek(line, column int) int {
	for c.offset < len(c.text) && (c.line < line || c.line == line && c.column < column) {
		r, size := utf8.DecodeRuneInString(c.text[c.offset:])
		if c.offset, c.column = c.offset+size, c.column+1; strings.ContainsRune("\n\u0085\u2028\u2029", r) {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.offset
}
