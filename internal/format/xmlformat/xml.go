// Package xmlformat is the XML format. It fetches no DTD, and expands no entity but XML's own five.
//
// Every name is resolved to its namespace, so no result depends on the prefixes that a sender chose.
package xmlformat

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

const space = jsonvalue.Space

// The namespaces that need no declaration in a channel.
const (
	xmlNamespace    = "http://www.w3.org/XML/1998/namespace"
	schemaInstances = "http://www.w3.org/2001/XMLSchema-instance"
)

// Format returns the XML format.
func Format() *format.Format {
	return &format.Format{
		Name: "xml", Title: "XML", Part: "XML element", NoParts: "the XML has no such element",
		Declared: declaredCharset, Declare: declareCharset,
		Print: printXML, MediaType: mediaType, Comparable: comparableValue, Path: path,
		Parse:      parseText,
		ParsedSize: parsedSize,
		Functions:  []format.Function{{Name: "xpath", Check: checkXPath, Call: evaluateXPath}},
		IsTemplate: isTemplate, Escapes: escapes,
		Split: split, Read: read, Write: write, Validate: validate,
		ReadKeys: []string{"element", "arrays"}, WriteKeys: []string{"root", "element"},
	}
}

func parseText(text []byte, depth int) (any, error) {
	doc, err := parse(bytes.NewReader(text), depth)
	if err != nil && bytes.IndexByte(text, 0) >= 0 {
		err = fmt.Errorf("%w; if it is UTF-16 without a byte order mark, set charset", err)
	}
	return doc, err
}

func validate(use format.Use, o format.Options) []devices.Problem {
	isPath := !slices.ContainsFunc(strings.Split(o.Element, "/"), func(name string) bool { return !isName(name) })
	switch {
	case use == format.Splitting && o.Element == "":
		return format.Problem("xml needs the name of the element that is a part, as in element: order", "element")
	case o.Element != "" && !isPath:
		return format.Problem("write an element's name, such as order, or the end of its path, such as orders/order", "element")
	case o.Root != "" && !isName(o.Root):
		return format.Problem("write an element's name, such as orders", "root")
	}
	return nil
}

const localName = `[\pL_][\pL\pM\d_.·-]*`

var namePattern = regexp.MustCompile(`^(` + localName + `:)?` + localName + `$`)

// isName reports whether text can name an element or an attribute. It may have a prefix.
func isName(text string) bool { return namePattern.MatchString(text) }

// cutPrefix divides a name at its colon.
func cutPrefix(name string) (prefix, local string) {
	if prefix, local, found := strings.Cut(name, ":"); found {
		return prefix, local
	}
	return "", name
}

// newDecoder returns a decoder of text that is UTF-8 already, whatever it declares.
func newDecoder(text io.Reader) *xml.Decoder {
	decoder := xml.NewDecoder(text)
	decoder.CharsetReader = func(_ string, from io.Reader) (io.Reader, error) { return from, nil }
	return decoder
}

func parsedSize(body []byte) devices.Size {
	const perTag = 200
	return devices.Size(len(body) + perTag*bytes.Count(body, []byte("<")))
}

// declarationPattern matches the start of an XML declaration. Its groups are the version and the encoding's name.
var declarationPattern = regexp.MustCompile(`^\s*<\?xml(\s+version\s*=\s*["'][^"']*["'])(?:\s+encoding\s*=\s*["']([^"']*)["'])?`)

func declaredCharset(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("<\x00?\x00")):
		return "UTF-16LE"
	case bytes.HasPrefix(start, []byte("\x00<\x00?")):
		return "UTF-16BE"
	case !startsWithTag(start):
		return ""
	}
	match := declarationPattern.FindSubmatch(start)
	// A declaration that can be read byte by byte is not in UTF-16. Some libraries write that name into every string.
	if match == nil || bytes.HasPrefix(bytes.ToLower(match[2]), []byte("utf-16")) {
		return ""
	}
	return string(match[2])
}

func startsWithTag(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(text, space), []byte("<"))
}

func declareCharset(text []byte, charset string) []byte {
	if !startsWithTag(text) {
		return text
	}
	if at := declarationPattern.FindSubmatchIndex(text); at != nil {
		return slices.Concat(text[:at[3]], []byte(` encoding="`+charset+`"`), text[at[1]:])
	}
	// XML without a declaration is read as UTF-8, or by its byte order mark.
	if charset == "UTF-8" || charset == "UTF-16" || mediaType(text) == "" {
		return text
	}
	return slices.Concat([]byte(declaration(charset)), text)
}

func declaration(charset string) string { return `<?xml version="1.0" encoding="` + charset + `"?>` }

// mediaType looks at the first element. Each version of SOAP requires its own media type.
func mediaType(text []byte) string {
	if !startsWithTag(text) || !bytes.HasSuffix(bytes.TrimRight(text, space), []byte(">")) {
		return ""
	}
	decoder := newDecoder(bytes.NewReader(text))
	for {
		token, err := decoder.Token()
		root, isStart := token.(xml.StartElement)
		switch {
		case err != nil, strings.EqualFold(root.Name.Local, "html"):
			return ""
		case root.Name.Space == "http://schemas.xmlsoap.org/soap/envelope/":
			return "text/xml"
		case root.Name.Space == "http://www.w3.org/2003/05/soap-envelope":
			return "application/soap+xml"
		case isStart:
			return "application/xml"
		}
	}
}

// comparableDepth is the deepest XML that is compared by its elements.
const comparableDepth = 1000

func comparableValue(text []byte, cut bool) (any, bool) {
	if cut || !startsWithTag(text) {
		return nil, false
	}
	doc, err := parse(bytes.NewReader(text), comparableDepth)
	if err != nil {
		return nil, false
	}
	return jsonvalue.Unordered(newConverter(format.Options{}).document(doc)), true
}

// path returns a location as an XPath.
func path(steps []any) string {
	var text strings.Builder
	for _, step := range steps {
		switch step := step.(type) {
		case int:
			fmt.Fprintf(&text, "[%d]", step+1)
		case string:
			text.WriteString("/" + strings.Replace(step, textKey, "text()", 1))
		}
	}
	return text.String()
}
