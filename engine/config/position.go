package config

import (
	"errors"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// plainText returns a file as the parser reads it: in UTF-8, with one kind of line break.
func plainText(data []byte) string {
	text, _, _ := transform.String(encodings.BOMOverride(transform.Nop), string(data)) // invalid bytes are replaced, so there is no error
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

// line returns a line of the file, counted from 1, or nothing if it has no such line.
func (d *document) line(number int) []rune {
	if d.lines == nil {
		for line := range strings.SplitSeq(plainText(d.data), "\n") {
			d.lines = append(d.lines, []rune(line))
		}
	}
	if number < 1 || number > len(d.lines) {
		return nil
	}
	return d.lines[number-1]
}

// hasColonAfter reports whether a key is followed by a colon. Inside braces YAML does not require one.
func (d *document) hasColonAfter(key *yaml.Node) bool {
	line := d.line(key.Line)
	fromKey := string(line[min(key.Column-1, len(line)):])
	_, after, _ := strings.Cut(fromKey, key.Value)
	return strings.HasPrefix(strings.TrimLeft(after, `'" `), ":")
}

// A scalarError is an error at a known position inside a scalar.
type scalarError struct {
	error
	// prefix is the scalar as the file has it, up to and including the first wrong byte.
	prefix string
}

// withPosition adds the position to a compiler's error about filled. It returns other errors unchanged.
func withPosition(filled text, err error) error {
	sourceErr, ok := errors.AsType[*query.SourceError](err)
	if !ok {
		return err
	}
	var prefix strings.Builder
	left := sourceErr.Offset + 1
	for _, p := range filled {
		if left > 0 && p.variable == "" {
			prefix.WriteString(p.value[:min(left, len(p.value))])
		}
		left -= len(p.value)
	}
	return scalarError{err, prefix.String()}
}

// errorPosition returns where to report err, an error about the scalar n. That is n
// itself, unless the error is on a later line of the scalar.
func (d *document) errorPosition(err error, n *yaml.Node) *yaml.Node {
	inside, ok := errors.AsType[scalarError](err)
	if !ok {
		return n
	}
	at := d.endOf(inside.prefix, n)
	if at.Line > n.Line {
		return at
	}
	return n
}

// endOf returns the position in the file of the last character of prefix, which is the
// beginning of the scalar n. Line folding changes only white space, and quotes, escapes and
// ${…} only add characters. So it looks for the other characters of prefix, one after another.
func (d *document) endOf(prefix string, n *yaml.Node) *yaml.Node {
	wanted := []rune(removeSpace(strings.ToValidUTF8(prefix, "")))
	line, column := n.Line, n.Column
	if isBlock(n) {
		line++
		column = 1
	}
	// A character that the file writes as an escape is never found, so the search is limited.
	skipsLeft := len(n.Value) + maxNameLength
	text := d.line(line)
	for ; line <= len(d.lines) && len(wanted) > 0 && skipsLeft > 0; column++ {
		switch {
		case column > len(text):
			line++
			column = 0
			text = d.line(line)
		case text[column-1] == wanted[0]:
			wanted = wanted[1:]
			if len(wanted) == 0 {
				return &yaml.Node{Line: line, Column: column}
			}
		case !unicode.IsSpace(text[column-1]):
			skipsLeft--
		}
	}
	return n
}

func isBlock(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// problemPosition returns where to report a validator's problem with a setting of mapping.
// That is the byte that the problem names, if it names one; the value, if it is a block of
// one line; and otherwise the key.
func (d *document) problemPosition(mapping *yaml.Node, problem devices.Problem) *yaml.Node {
	key := d.locate(mapping, problem.Key)
	if len(problem.Key) != 1 {
		return key
	}
	e, ok := d.find(mapping, problem.Key[0])
	if !ok {
		return key
	}
	if problem.At > 0 {
		prefix := e.value.Value[:min(problem.At, len(e.value.Value))]
		return d.errorPosition(scalarError{prefix: prefix}, e.value)
	}
	value := strings.TrimSpace(e.value.Value)
	isOneLine := value != "" && !strings.Contains(value, "\n")
	if isBlock(e.value) && e.value.Line == key.Line && isOneLine {
		return d.endOf(value[:1], e.value)
	}
	return key
}
