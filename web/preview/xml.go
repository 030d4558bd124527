package preview

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

// indentXML indents XML, which may be truncated if cut is true. It changes only the space between tags. It returns
// nil if text is not XML.
func indentXML(text string, cut bool) (spans []Span) {
	text = strings.TrimLeft(strings.TrimPrefix(text, "\ufeff"), jsonSpace)
	if !strings.HasPrefix(text, "<") {
		return nil
	}
	decoder := xml.NewDecoder(strings.NewReader(text))
	// The text is known to be UTF-8, whatever it declares.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	depth := 0
	// These say what the last token was. The first tag needs no line break, just as a tag after text.
	afterText := true
	afterStart := false
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return spans
		case err != nil && cut && decoder.InputOffset() == int64(len(text)):
			return append(spans, Span{Text: text[from:]})
		case err != nil:
			return nil
		}
		written := text[from:decoder.InputOffset()]
		class := "key"
		_, starts := token.(xml.StartElement)
		sameLine := afterText
		switch token.(type) {
		case xml.CharData:
			isWholeContent := afterStart && strings.HasPrefix(text[decoder.InputOffset():], "</")
			if strings.Trim(written, jsonSpace) != "" || isWholeContent {
				spans = append(spans, Span{"string", written})
				afterText = true
			}
			continue
		case xml.EndElement:
			depth--
			sameLine = afterText || afterStart
		case xml.Comment, xml.ProcInst, xml.Directive:
			class = "literal"
		}
		if !sameLine {
			written = newline(depth) + written
		}
		spans = append(spans, Span{class, written})
		afterText = false
		afterStart = starts
		if starts {
			depth++
		}
	}
}
