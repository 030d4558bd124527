package query

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/antchfx/xmlquery"
	"golang.org/x/net/html/charset"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/plaintext"
)

// xml returns the body as a document. The parser fetches no DTD and expands no
// entity but XML's own.
func (r *reader) xml(m *devices.Message) (*xmlquery.Node, error) {
	view, err := m.View(xmlView(r.depth), func(body []byte) (any, error) { return parseXML(body, r.depth) })
	document, _ := view.(*xmlquery.Node)
	return document, err
}

type charsetReader = func(label string, in io.Reader) (io.Reader, error)

func parseXML(body []byte, depth int) (*xmlquery.Node, error) {
	text := plaintext.DecodeBOM(body)
	marked := !bytes.Equal(text, body)
	declared := func(label string, in io.Reader) (io.Reader, error) {
		// A byte order mark overrides the declaration. And if the declaration could be read as UTF-8, the text is not UTF-16.
		if marked || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return in, nil
		}
		return charset.NewReaderLabel(label, in)
	}
	if nestsDeeper(text, depth, declared) {
		return nil, fmt.Errorf("the body's XML is nested deeper than the limit of %d", depth)
	}
	options := xmlquery.ParserOptions{Decoder: &xmlquery.DecoderOptions{Strict: true, CharsetReader: declared}}
	document, err := xmlquery.ParseWithOptions(bytes.NewReader(text), options)
	// Without a mark, bytes that are not UTF-8 may be valid in the declared charset. A NUL byte never is.
	failedWithNUL := err != nil && bytes.IndexByte(text, 0) >= 0
	if marked || failedWithNUL {
		err = cmp.Or(plaintext.Check(body, text), err)
	}
	if err != nil {
		return nil, fmt.Errorf("xpath needs a body of XML: %s", truncated(err))
	}
	return document, nil
}

// nestsDeeper checks the depth without building the tree, which takes many times the memory of its text.
func nestsDeeper(text []byte, limit int, declared charsetReader) bool {
	if bytes.Count(text, []byte("<")) <= limit {
		return false
	}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = declared
	for depth := 0; depth <= limit; {
		token, err := decoder.RawToken()
		if err != nil { // the end, or a syntax error that will stop the parser too
			return false
		}
		switch token.(type) {
		case xml.StartElement:
			depth++
		case xml.EndElement:
			depth--
		}
	}
	return true
}
