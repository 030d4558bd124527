package xlsxformat

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

var (
	errLongText = fmt.Errorf("a cell or an XML tag is larger than the limit of %s", units.FormatSize(maxText))
	// errStopped ends a scan whose caller needs no more.
	errStopped = errors.New("stopped")
)

// A scanner reads the XML of one part. It ignores namespaces, which differ between strict and ordinary workbooks.
// After the first error it returns no more tokens.
type scanner struct {
	input   *tokenReader
	decoder *xml.Decoder
	open    []xml.Name
	err     error
}

// scan calls visit for each child of a part's root element. It then reads to the end, which verifies the checksum.
func (a *archive) scan(ctx context.Context, name, root string, limit devices.Size, visit func(*scanner, element)) error {
	part := a.part(name)
	if part == nil {
		return damaged("the part %.100q is missing", name)
	}
	if part.UncompressedSize64 > uint64(limit) {
		return fmt.Errorf("the workbook's part %.100q unzips to more than the limit of %s", name, units.FormatSize(limit))
	}
	content, err := part.Open()
	if err != nil {
		return explain(err, name)
	}
	defer content.Close()
	s := newScanner(ctx, content)
	hasRoot := false
	for e := range s.children() {
		if e.name != root {
			return fmt.Errorf("the file is not an .xlsx workbook: the part %.100q has <%s> in place of <%s>", name, e.name, root)
		}
		hasRoot = true
		for child := range s.children() {
			visit(s, child)
		}
	}
	if !errors.Is(s.err, io.EOF) {
		return explain(s.err, name)
	}
	if !hasRoot || len(s.open) > 0 {
		return damaged("the part %.100q is truncated", name)
	}
	return nil
}

// explain rewords the errors of the zip and XML readers.
func explain(err error, part string) error {
	if syntaxErr, ok := errors.AsType[*xml.SyntaxError](err); ok {
		return damaged("the part %.100q is truncated or is not valid XML: %.100s", part, syntaxErr.Msg)
	}
	_, isCorrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case isCorrupt, errors.Is(err, zip.ErrChecksum), errors.Is(err, zip.ErrFormat), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return damaged("the part %.100q does not match its size or checksum in the zip file", part)
	case errors.Is(err, zip.ErrAlgorithm):
		return fmt.Errorf("the part %.100q uses an unsupported compression method; save the workbook again", part)
	}
	return err
}

func newScanner(ctx context.Context, content io.Reader) *scanner {
	text := transform.NewReader(contextReader{ctx, content}, unicode.BOMOverride(transform.Nop))
	input := &tokenReader{Reader: bufio.NewReader(text)}
	decoder := xml.NewDecoder(input)
	// A part is in UTF-8 or UTF-16, and the byte order mark has already decided which.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return &scanner{input: input, decoder: decoder}
}

// fail keeps the first error.
func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// next returns the next token, which is valid until the following call.
func (s *scanner) next() xml.Token {
	s.input.left = maxText
	token, err := s.decoder.RawToken()
	s.fail(err)
	if s.input.left < 0 {
		s.fail(errLongText)
	}
	switch t := token.(type) {
	case xml.StartElement:
		s.push(t.Name)
	case xml.EndElement:
		s.pop(t.Name)
	case xml.Directive:
		s.fail(errors.New("the workbook's XML has a DTD, which is not allowed because it can declare entities"))
	}
	if s.err != nil {
		return nil
	}
	return token
}

func (s *scanner) push(name xml.Name) {
	switch {
	case len(s.open) == maxDepth:
		s.fail(fmt.Errorf("the workbook's XML is nested deeper than the limit of %d", maxDepth))
	case len(name.Space)+len(name.Local) > maxElementName:
		s.fail(fmt.Errorf("the name of an XML element is longer than the limit of %d bytes", maxElementName))
	default:
		s.open = append(s.open, name)
	}
}

func (s *scanner) pop(name xml.Name) {
	last := len(s.open) - 1
	if last < 0 || s.open[last] != name {
		s.fail(&xml.SyntaxError{Msg: fmt.Sprintf("unexpected </%.64s>", name.Local)})
		return
	}
	s.open = s.open[:last]
}

// children yields the children of the current element. What the caller does not read of a child is skipped.
func (s *scanner) children() iter.Seq[element] {
	return func(yield func(element) bool) {
		depth := len(s.open)
		for s.err == nil && len(s.open) >= depth {
			start, ok := s.next().(xml.StartElement)
			if ok && len(s.open) == depth+1 && !yield(element{start.Name.Local, start.Attr}) {
				return
			}
		}
	}
}

// appendText appends the text of the current element.
func (s *scanner) appendText(out []byte) []byte {
	depth := len(s.open)
	for s.err == nil && len(s.open) >= depth {
		if text, ok := s.next().(xml.CharData); ok {
			out = append(out, text...)
		}
		if devices.Size(len(out)) > maxText {
			s.fail(errLongText)
		}
	}
	return out
}

// An element is a start tag.
type element struct {
	name       string
	attributes []xml.Attr
}

// get returns the value of an attribute, or "".
func (e element) get(name string) string {
	for _, a := range e.attributes {
		if a.Name.Local == name && a.Name.Space != "xmlns" {
			return a.Value
		}
	}
	return ""
}

func isTrue(value string) bool { return value == "1" || value == "true" }

// A tokenReader limits the bytes that encoding/xml reads, and so keeps in memory, for one token.
type tokenReader struct {
	*bufio.Reader
	left devices.Size
}

func (r *tokenReader) ReadByte() (byte, error) {
	r.left--
	if r.left < 0 {
		return 0, errLongText
	}
	return r.Reader.ReadByte()
}

// A contextReader fails once its context is done.
type contextReader struct {
	ctx  context.Context
	from io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
