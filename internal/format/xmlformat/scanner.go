package xmlformat

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/lines"
)

// These limits keep the memory and the time for one element in proportion to its size.
const (
	maxAttributes = 10_000
	maxBindings   = 1000
)

// A binding is a namespace declaration. The prefix of the default namespace is empty.
type binding struct{ prefix, uri string }

// An openElement is one whose end tag has not been read yet.
type openElement struct {
	// written has the prefix in place of the namespace.
	written, name xml.Name
	// outerBindings counts the declarations of the enclosing elements.
	outerBindings int
	line          int
}

// A scanner reads the tokens of one well-formed document, and resolves their names.
type scanner struct {
	*recorder
	decoder  *xml.Decoder
	maxDepth int
	open     []openElement
	bindings []binding
	seenRoot bool
}

// newScanner returns a scanner that refuses a token, or a recording, above limit.
func newScanner(text io.Reader, maxDepth int, limit devices.Size) *scanner {
	r := &recorder{from: text, limit: limit}
	return &scanner{recorder: r, decoder: newDecoder(r), maxDepth: maxDepth}
}

func (s *scanner) line() int {
	line, _ := s.decoder.InputPos()
	return line
}

// next returns the next token, or nil after the end of the document. The attributes of a start tag
// do not include its namespace declarations, which are at the end of s.bindings.
func (s *scanner) next() (xml.Token, error) {
	s.beginToken(s.decoder.InputOffset())
	line := s.line()
	token, err := s.decoder.RawToken()
	if err != nil {
		return nil, s.explain(err, line)
	}
	switch t := token.(type) {
	case xml.StartElement:
		return s.start(t, line)
	case xml.EndElement:
		return token, s.end(t)
	case xml.CharData:
		if len(s.open) == 0 && len(bytes.Trim(t, space)) > 0 {
			return nil, format.ErrorAt(line, "there is text outside of any element, so this is not XML")
		}
	}
	return token, nil
}

// explain returns nil for the end of a complete document.
func (s *scanner) explain(err error, line int) error {
	syntaxErr, isSyntax := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return lines.TooLong(line, "element", s.limit)
	case errors.Is(err, errTooManyAttributes):
		return format.ErrorAt(line, "%v", err)
	case isSyntax && strings.Contains(syntaxErr.Msg, "entity"):
		return format.ErrorAt(syntaxErr.Line, "%.100s; write & as &amp;, and use no entity that a DTD declares", syntaxErr.Msg)
	case isSyntax:
		return format.ErrorAt(syntaxErr.Line, "the XML is not well-formed: %.100s", syntaxErr.Msg)
	case !errors.Is(err, io.EOF):
		return err
	case len(s.open) > 0:
		last := s.open[len(s.open)-1]
		return format.ErrorAt(line, "the XML ends before <%.64s> of line %d is closed", qualified(last.written), last.line)
	case !s.seenRoot:
		return errors.New("there is no element, so this is not XML")
	}
	return nil
}

func qualified(written xml.Name) string {
	if written.Space == "" {
		return written.Local
	}
	return written.Space + ":" + written.Local
}

func (s *scanner) start(t xml.StartElement, line int) (_ xml.Token, err error) {
	switch {
	case len(s.open) == 0 && s.seenRoot:
		return nil, format.ErrorAt(line, "a second root element begins; XML has only one")
	case len(s.open) == s.maxDepth:
		return nil, format.ErrorAt(line, "the XML is nested deeper than the limit of %d", s.maxDepth)
	case len(t.Attr) > maxAttributes:
		return nil, format.ErrorAt(line, "%v", errTooManyAttributes)
	}
	if name, found := repeatedAttribute(t.Attr); found {
		return nil, format.ErrorAt(line, "the attribute %.64s is there twice", qualified(name))
	}
	s.seenRoot = true
	element := openElement{written: t.Name, outerBindings: len(s.bindings), line: line}
	t.Attr = slices.DeleteFunc(t.Attr, s.bind)
	if len(s.bindings) > maxBindings {
		return nil, format.ErrorAt(line, "more than %d namespaces are declared", maxBindings)
	}
	t.Name.Space, err = s.resolve(t.Name.Space)
	for i := 0; i < len(t.Attr) && err == nil; i++ {
		// The default namespace does not apply to attributes.
		if name := &t.Attr[i].Name; name.Space != "" {
			name.Space, err = s.resolve(name.Space)
		}
	}
	if err != nil {
		return nil, format.ErrorAt(line, "%v", err)
	}
	element.name = t.Name
	s.open = append(s.open, element)
	return t, nil
}

func repeatedAttribute(all []xml.Attr) (xml.Name, bool) {
	if len(all) < 2 {
		return xml.Name{}, false
	}
	seen := make(map[xml.Name]bool, len(all))
	for _, a := range all {
		if seen[a.Name] {
			return a.Name, true
		}
		seen[a.Name] = true
	}
	return xml.Name{}, false
}

// bind records an attribute if it declares a namespace, and reports whether it does.
func (s *scanner) bind(a xml.Attr) bool {
	switch {
	case a.Name.Space == "xmlns":
		s.bindings = append(s.bindings, binding{a.Name.Local, a.Value})
	case a.Name == xml.Name{Local: "xmlns"}:
		s.bindings = append(s.bindings, binding{"", a.Value})
	default:
		return false
	}
	return true
}

func (s *scanner) resolve(prefix string) (string, error) {
	if uri, found := lookUp(s.bindings, prefix); found {
		return uri, nil
	}
	return "", fmt.Errorf("the prefix %.64q is not declared", prefix)
}

// lookUp returns the namespace of a prefix. The innermost declaration comes last.
func lookUp(bindings []binding, prefix string) (uri string, found bool) {
	for _, b := range slices.Backward(bindings) {
		if b.prefix == prefix {
			return b.uri, true
		}
	}
	if prefix == "xml" {
		return xmlNamespace, true
	}
	return "", prefix == ""
}

func (s *scanner) end(t xml.EndElement) error {
	if len(s.open) == 0 {
		return format.ErrorAt(s.line(), "</%.64s> closes nothing", qualified(t.Name))
	}
	last := s.open[len(s.open)-1]
	if last.written != t.Name {
		return format.ErrorAt(s.line(), "<%.64s> of line %d is closed by </%.64s>", qualified(last.written), last.line, qualified(t.Name))
	}
	s.open = s.open[:len(s.open)-1]
	s.bindings = s.bindings[:last.outerBindings]
	return nil
}

// ownBindings returns the declarations of the innermost open element.
func (s *scanner) ownBindings() []binding { return s.bindings[s.open[len(s.open)-1].outerBindings:] }
