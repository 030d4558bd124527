package query

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A Source is a program or template that is assembled from text that its author
// wrote and from substituted values. The zero Source is empty.
type Source struct {
	// OnReply says that the input is a [Reply], which gives the program $status and $headers.
	OnReply bool
	// OnPoll says that the input is a [PollInput] or a reply to one, which also gives the program $cursor.
	OnPoll bool
	// FormatsValues says that a value inside a string with a format, such as @html "…", is escaped by that format.
	FormatsValues bool
	Scope         Scope

	text []byte
	// filled marks the bytes of text that came from WriteValue.
	filled []bool
}

// Write appends the author's own text.
func (s *Source) Write(text string) { s.add(text, false) }

// WriteValue appends a substituted value. It never opens or closes a
// placeholder, and inside a jq string it is literal text, even if it contains
// quotes or backslashes.
func (s *Source) WriteValue(text string) { s.add(text, true) }

func (s *Source) add(text string, filled bool) {
	s.text = append(s.text, text...)
	s.filled = append(s.filled, slices.Repeat([]bool{filled}, len(text))...)
}

// String returns all that was written.
func (s *Source) String() string { return string(s.text) }

// Expression compiles the source as a jq program.
func (s *Source) Expression(limits Limits) (devices.Expression, error) {
	program, _ := s.scanProgram(0, false)
	e, err := s.Scope.compile(program, s.language(), limits)
	if err != nil {
		return nil, s.mapErrorOffset(err, 0)
	}
	for _, at := range placeholderPattern.FindAllIndex(s.text, -1) {
		e.hasPlaceholder = e.hasPlaceholder || s.authorWrote(at[0], "{{")
	}
	return e, nil
}

var placeholderPattern = regexp.MustCompile(`\{\{\s*[.$]\w[^{}]*\}\}`)

// HasPlaceholder reports whether the author of a compiled program wrote {{ .name }}, which jq takes as literal text.
func HasPlaceholder(program devices.Expression) bool {
	e, isPlain := program.(*expression)
	return isPlain && e.hasPlaceholder
}

func (s *Source) language() string {
	if s.OnPoll {
		return languagePollJQ
	}
	if s.OnReply {
		return languageReplyJQ
	}
	return languageJQ
}

// valueAt returns the filled text that starts at offset i.
func (s *Source) valueAt(i int) string {
	end := i
	for end < len(s.text) && s.filled[end] {
		end++
	}
	return string(s.text[i:end])
}

// authorWrote reports whether mark is at offset i, and none of it comes from a substituted value.
func (s *Source) authorWrote(i int, mark string) bool {
	end := i + len(mark)
	return end <= len(s.text) && string(s.text[i:end]) == mark && !slices.Contains(s.filled[i:end], true)
}

var (
	endsInFormat  = regexp.MustCompile(`@(html|uri)\s*$`)
	stringEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// scanProgram returns the jq that starts at offset i, and the offset at which
// it ends. In a placeholder that is the first }} outside of jq's own strings
// and brackets; otherwise, or if there is none, it is the end of the text.
func (s *Source) scanProgram(i int, placeholder bool) (program string, end int) {
	var (
		out     strings.Builder
		open    []byte // the strings and brackets that enclose i, innermost last
		comment bool
		// formatted says, by depth in open, which strings have a format.
		formatted = map[int]bool{}
	)
	inside := func(c byte) bool { return len(open) > 0 && open[len(open)-1] == c }
	for ; i < len(s.text); i++ {
		c := s.text[i]
		switch {
		case s.filled[i] && inside('"') && formatted[len(open)]:
			value := s.valueAt(i)
			out.WriteString(`\("` + stringEscaper.Replace(value) + `")`)
			i += len(value) - 1
			continue
		case s.filled[i]:
			if inside('"') && (c == '"' || c == '\\') {
				out.WriteByte('\\')
			}
		case inside('"'):
			if c == '"' {
				open = open[:len(open)-1]
			} else if c == '\\' && i+1 < len(s.text) {
				out.WriteByte(c)
				i++
				c = s.text[i]
				if c == '(' {
					open = append(open, c)
				}
			}
		case placeholder && s.authorWrote(i, "}}") && !inside('{'):
			return out.String(), i
		case comment:
			comment = c != '\n'
		case c == '#':
			comment = true
		case c == '"':
			open = append(open, c)
			formatted[len(open)] = s.FormatsValues && endsInFormat.Match(s.text[max(0, i-32):i])
		case c == '(' || c == '{':
			open = append(open, c)
		case c == ')' && inside('('), c == '}' && inside('{'):
			open = open[:len(open)-1]
		}
		out.WriteByte(c)
	}
	return out.String(), len(s.text)
}
