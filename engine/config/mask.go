package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/internal/redact"
)

// unmaskableFile is shown instead of a file in which a secret was not found at the position that the parser gave.
const unmaskableFile = "# This file is not shown, because a secret in it could not be masked.\n"

var (
	commentPattern = regexp.MustCompile(`(?m)(?:^|\s)#.*`)
	pairPattern    = regexp.MustCompile(`([\w-]+): +['"]?([^'",}]+)`)
	// preamblePattern is the anchor, the tag and the comments that may come before a scalar.
	preamblePattern = regexp.MustCompile(`^(?:[&!]\S*\s+|#.*\s+)*`)
	headerPattern   = regexp.MustCompile(`^[|>].*\s*`)
	quotedPattern   = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
)

// maskSection returns a part of a file with its secrets masked. credentials are the scalars to mask as a whole. It
// looks for secrets in the parsed values, because escapes and folded lines change how a secret is written in the file.
func maskSection(s section, redactor *redact.Redactor, credentials map[*yaml.Node]bool) string {
	var out strings.Builder
	at := s.start
	text := at.text
	copied := 0 // text[:copied] has been written to out
	failed := false
	eachScalar(s.root, "", func(_ string, n *yaml.Node) {
		masked := redactor.String(n.Value)
		if credentials[n] {
			masked = onlyReferences(n.Value)
		}
		if failed || masked == n.Value {
			return
		}
		start := at.seek(n.Line, n.Column)
		from, to, found := scalarRange(text, start, n)
		if !found || from < copied {
			failed = true
			return
		}
		out.WriteString(redactor.String(text[copied:from]))
		out.WriteString(maskScalar(n, text[from:to], masked, redactor))
		copied = to
	})
	if failed {
		return unmaskableFile
	}
	return out.String() + redactor.String(text[copied:])
}

// maskScalar returns the text that replaces source, the scalar n as the file has it. It keeps
// the layout of source if redacting that gives the value masked, and writes masked if it does not.
func maskScalar(n *yaml.Node, source, masked string, redactor *redact.Redactor) string {
	quote := ""
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		quote = source[:1]
	}
	redacted := redactor.String(source)
	switch {
	case removeSpace(redacted) == quote+removeSpace(masked)+quote:
		return redacted
	case strings.Contains(masked, "\n"):
		return strconv.Quote(masked)
	}
	return quote + masked + quote
}

// fileRedactor returns a redactor for the secrets in use, and for those that appear only in the
// file's text: in comments, under x- keys, and in defaults that the environment or the instance overrides.
func fileRedactor(inUse secrets, hasInstances bool, sections ...section) *redact.Redactor {
	// With every variable empty, each ${NAME:-default} gives its default.
	emptyEnv := Loader{Env: func(string) (string, bool) { return "", true }}.newSubstituter()
	if hasInstances {
		emptyEnv.instance = &instance{}
		emptyEnv.onlyDefaults = true
	}
	for _, s := range sections {
		emptyEnv.addUnusedSecrets(s)
	}
	found := emptyEnv.secrets
	all := slices.Concat(found, inUse)
	for _, secret := range all {
		all = append(all, strings.ReplaceAll(secret, "${", "$${"))
	}
	return redact.New(all...)
}

// addUnusedSecrets adds the secrets of a section that decoding may not have seen.
func (s *substituter) addUnusedSecrets(part section) {
	add := func(key string, n *yaml.Node) {
		filled, _ := s.substitute(n.Value, 0) // a script may contain a ${ that is not a variable
		for i := range filled {
			if filled[i].variable != "" {
				filled[i].value = gap
			}
		}
		s.secrets.addSetting(key, filled.String())
	}
	eachScalar(part.root, "", func(key string, n *yaml.Node) {
		if strings.Contains(n.Value, "${") {
			add(key, n)
		}
	})
	for i := 0; part.root != nil && i+1 < len(part.root.Content); i += 2 {
		if key := part.root.Content[i].Value; isFreeKey(key) {
			eachScalar(part.root.Content[i+1], key, add)
		}
	}
	for _, comment := range commentPattern.FindAllString(part.start.text, -1) {
		if strings.Contains(comment, "${") {
			continue
		}
		s.secrets.addEmbedded(comment)
		for _, pair := range pairPattern.FindAllStringSubmatch(comment, -1) {
			s.secrets.addSetting(pair[1], pair[2])
		}
	}
}

// eachScalar visits the scalars from the start of the file to its end, each with the key that it belongs to.
func eachScalar(n *yaml.Node, key string, visit func(key string, n *yaml.Node)) {
	if n == nil {
		return
	}
	if n.Kind == yaml.ScalarNode {
		visit(key, n)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode {
			key = ""
			if i%2 == 1 {
				key = n.Content[i-1].Value
			}
		}
		eachScalar(child, key, visit)
	}
}

// onlyReferences masks everything in a value except the variable names in its ${…}.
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
		name, defaultText, hasFallback := cutDefault(after[:end])
		if hasFallback {
			name += ":-" + mask(defaultText)
		}
		out.WriteString(mask(before) + "${" + name + "}")
		value = after[end+1:]
	}
}

// scalarRange returns the range of text that the scalar n is written in. start is the position of n.
func scalarRange(text string, start int, n *yaml.Node) (from, to int, found bool) {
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

func removeSpace(s string) string { return strings.Join(strings.Fields(s), "") }

// A cursor converts the parser's lines and columns to byte offsets. It only moves forwards.
type cursor struct {
	text                 string
	offset, line, column int
}

func (c *cursor) isBefore(line, column int) bool {
	return c.line < line || (c.line == line && c.column < column)
}

func (c *cursor) seek(line, column int) int {
	for c.offset < len(c.text) && c.isBefore(line, column) {
		r, size := utf8.DecodeRuneInString(c.text[c.offset:])
		c.offset += size
		c.column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) {
			c.line++
			c.column = 1
		}
	}
	return c.offset
}
