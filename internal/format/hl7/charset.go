package hl7

import (
	"bytes"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/charset"
)

var (
	charsetPath     = MustPath("MSH-18[1]")
	allCharsetsPath = MustPath("MSH-18[*]")
)

// charsetCodes has the codes of HL7 table 0211 that are not IANA names, apart from 8859/N. Each has its IANA name.
var charsetCodes = [][2]string{
	{"UNICODE UTF-8", "UTF-8"}, {"GB 18030-2000", "GB18030"}, {"BIG-5", "Big5"}, {"KS X 1001", "EUC-KR"}, {"ISO IR87", "ISO-2022-JP"},
}

// DeclaredCharset returns the charset that MSH-18 names. It returns "" for ASCII, and
// for a code that is not known. Such a message is read as UTF-8, and fails if it is not.
func DeclaredCharset(start []byte) string {
	if text := bytes.TrimLeft(start, leadingSpace); len(text) < 3 || !isHeader(string(text[:3])) {
		return ""
	}
	m, err := ParseHeader(start, charset.Charset{})
	if err != nil {
		return ""
	}
	// Japanese messages name ASCII first, and then the charset that they switch to.
	for raw := range m.matches(allCharsetsPath) {
		if name := charsetOfCode(strings.ToUpper(strings.TrimSpace(raw))); name != "" {
			return name
		}
	}
	return ""
}

func charsetOfCode(code string) string {
	if code == "" {
		return ""
	}
	for _, known := range charsetCodes {
		if code == known[0] {
			return known[1]
		}
	}
	name := strings.Replace(code, "8859/", "ISO-8859-", 1)
	// A header that can be read byte by byte is not in UTF-16.
	if c, err := charset.Lookup(name); err != nil || c.String() == "US-ASCII" || strings.HasPrefix(c.String(), "UTF-16") {
		return ""
	}
	return name
}

func codeOfCharset(name string) string {
	for _, known := range charsetCodes {
		if name == known[1] {
			return known[0]
		}
	}
	switch {
	case name == "US-ASCII":
		return "ASCII"
	case name == "windows-1252":
		return "8859/1"
	case strings.HasPrefix(name, "UTF-16"):
		return "UNICODE UTF-16"
	}
	return strings.Replace(name, "ISO-8859-", "8859/", 1)
}

// DeclareCharset sets MSH-18 in each message of a text. It leaves an empty one if the text is ASCII.
// It returns any other text unchanged.
func DeclareCharset(text []byte, name string) []byte {
	if start := bytes.TrimLeft(text, leadingSpace); len(start) < 3 || !isHeader(string(start[:3])) {
		return text
	}
	m, err := ParseText(string(text))
	if err != nil {
		return text
	}
	declared := DeclaredCharset(text)
	if strings.EqualFold(declared, name) || (declared == "" && isASCII(string(text))) {
		return text
	}
	e := m.Edit()
	if err := e.Set(MustPath("MSH[*]-18"), codeOfCharset(name)); err != nil {
		return text
	}
	changed, _ := e.Bytes() // text needs no encoding
	return changed
}
