package web

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

// indentXML lays out XML or, if cut, the start of some. It changes only the
// space between tags, and leaves text where it stands. It returns nil for anything else.
func indentXML(text string, cut bool) (spans []span) {
	text = strings.TrimLeft(strings.TrimPrefix(text, "\ufeff"), jsonSpace)
	if !strings.HasPrefix(text, "<") {
		return nil
	}
	decoder := xml.NewDecoder(strings.NewReader(text))
	// The text is known to be UTF-8, whatever it declares.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	depth, afterText, afterStart := 0, true, false
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return spans
		case err != nil && cut && decoder.InputOffset() == int64(len(text)):
			return append(spans, span{Text: text[from:]})
		case err != nil:
			return nil
		}
		written, class := text[from:decoder.InputOffset()], "key"
		_, starts := token.(xml.StartElement)
		joined := afterText
		switch token.(type) {
		case xml.CharData:
			if strings.Trim(written, jsonSpace) != "" || afterStart && strings.HasPrefix(text[decoder.InputOffset():], "</") {
				spans, afterText = append(spans, span{"string", written}), true
			}
			continue
		case xml.EndElement:
			depth, joined = depth-1, afterText || afterStart
		case xml.Comment, xml.ProcInst, xml.Directive:
			class = "literal"
		}
		if !joined {
			written = newline(depth) + written
		}
		if spans, afterText, afterStart = append(spans, span{class, written}), false, starts; starts {
			depth++
		}
	}
}
