package http

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/plaintext"
)

// The namespaces of a SOAP envelope. Each SOAP version requires its own media
// type.
const (
	soap11 = "http://schemas.xmlsoap.org/soap/envelope/"
	soap12 = "http://www.w3.org/2003/05/soap-envelope"
)

// contentType returns the default Content-Type of a body.
func contentType(body []byte) string {
	isText := utf8.Valid(body) && bytes.IndexByte(body, 0) < 0
	if root, isXML := xmlRoot(body); isXML {
		return xmlType(root, isText)
	}
	switch {
	case !isText:
		return "application/octet-stream"
	case json.Valid(body):
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

// xmlType returns the media type of an XML body. It adds no charset if the body
// is not UTF-8, so the document's own declaration applies.
func xmlType(root xml.Name, isUTF8 bool) string {
	mediaType := "application/xml"
	switch root.Space {
	case soap11:
		mediaType = "text/xml"
	case soap12:
		mediaType = "application/soap+xml"
	}
	if isUTF8 {
		return mediaType + "; charset=utf-8"
	}
	return mediaType
}

// xmlRoot returns the name of the first element, if the body looks like an XML
// document.
func xmlRoot(body []byte) (root xml.Name, ok bool) {
	text := bytes.TrimSpace(plaintext.DecodeBOM(body))
	if !bytes.HasPrefix(text, []byte("<")) || !bytes.HasSuffix(text, []byte(">")) {
		return root, false
	}
	// Only the name is needed, so the charset does not matter.
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(text, []byte("x"))))
	decoder.CharsetReader = func(_ string, from io.Reader) (io.Reader, error) { return from, nil }
	for {
		token, err := decoder.Token()
		if err != nil {
			return root, false
		}
		if start, isStart := token.(xml.StartElement); isStart {
			return start.Name, !strings.EqualFold(start.Name.Local, "html")
		}
	}
}
