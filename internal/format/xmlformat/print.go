package xmlformat

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
)

// printXML changes only the space between tags.
func printXML(text string, cut bool) (spans []format.Span) {
	text = strings.TrimLeft(text, space)
	if !strings.HasPrefix(text, "<") {
		return nil
	}
	decoder := newDecoder(strings.NewReader(text))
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
			return append(spans, format.Span{Text: text[from:]})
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
			if strings.Trim(written, space) != "" || isWholeContent {
				spans = append(spans, format.Span{Class: "string", Text: written})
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
			written = format.Newline(depth) + written
		}
		spans = append(spans, format.Span{Class: class, Text: written})
		afterText = false
		afterStart = starts
		if starts {
			depth++
		}
	}
}
