package config

import (
	"errors"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

// plainText returns a file as the parser reads it: in UTF-8, with one kind of line break.
func plainText(data []byte) string {
	text, _, _ := transform.String(encodings.BOMOverride(transform.Nop), string(data)) // what is not text is replaced
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

// line returns a line of the file, counted from 1, or nothing if it has no such line.
func (d *decoder) line(number int) []rune {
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

// A placedError is a mistake within a scalar.
type placedError struct {
	error
	// through is what the file says of the scalar, up to and with the first byte at fault.
	through string
}

// placeIn finds a compiler's mistake in the text that it compiled.
func placeIn(filled text, err error) error {
	mistake, ok := errors.AsType[*query.Mistake](err)
	if !ok {
		return err
	}
	var through strings.Builder
	left := mistake.Offset + 1
	for _, p := range filled {
		if left > 0 && p.variable == "" {
			through.WriteString(p.value[:min(left, len(p.value))])
		}
		left -= len(p.value)
	}
	return placedError{err, through.String()}
}

// whereIs returns the place of err, which is about the scalar n. That is n itself,
// unless the mistake is on a later line.
func (d *decoder) whereIs(err error, n *yaml.Node) *yaml.Node {
	if placed, ok := errors.AsType[placedError](err); ok {
		if at := d.endOf(placed.through, n); at.Line > n.Line {
			return at
		}
	}
	return n
}

// endOf returns the place in the file of the last character of start, with which
// the scalar n begins. Folding changes only white space, while quotes, escapes
// and ${…} add characters, so it looks for the rest in order.
func (d *decoder) endOf(start string, n *yaml.Node) *yaml.Node {
	wanted := []rune(strings.Join(strings.Fields(strings.ToValidUTF8(start, "")), ""))
	line, column := n.Line, n.Column
	if isBlock(n) {
		line, column = line+1, 1
	}
	// spare ends the search for a character that the file spells as an escape.
	spare := len(n.Value) + maxNameLength
	for text := d.line(line); line <= len(d.lines) && len(wanted) > 0 && spare > 0; column++ {
		switch {
		case column > len(text):
			line, column = line+1, 0
			text = d.line(line)
		case text[column-1] == wanted[0]:
			if wanted = wanted[1:]; len(wanted) == 0 {
				return &yaml.Node{Line: line, Column: column}
			}
		case !unicode.IsSpace(text[column-1]):
			spare--
		}
	}
	return n
}

func isBlock(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// whereIsProblem returns the place of a validator's problem with a setting of mapping:
// the byte that it names, or else its key, or its value if that is one line further down.
func (d *decoder) whereIsProblem(mapping *yaml.Node, problem devices.Problem) *yaml.Node {
	key := d.locate(mapping, problem.Key)
	if len(problem.Key) != 1 {
		return key
	}
	e, ok := d.find(mapping, problem.Key[0])
	if ok && problem.At > 0 {
		return d.whereIs(placedError{through: e.value.Value[:min(problem.At, len(e.value.Value))]}, e.value)
	}
	if ok && isBlock(e.value) && e.value.Line == key.Line {
		if value := strings.TrimSpace(e.value.Value); value != "" && !strings.Contains(value, "\n") {
			return d.endOf(value[:1], e.value)
		}
	}
	return key
}
