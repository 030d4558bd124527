// Package hl7 reads, changes and builds HL7 v2 messages. It needs no schema, and what is not changed keeps its bytes.
package hl7

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/charset"
)

// maxSegments bounds the memory for a message, because a segment can be a few bytes in a body.
const maxSegments = 1_000_000

// ErrNotHL7 is the error for a body that has no message header.
var ErrNotHL7 = errors.New("it does not begin with an MSH segment")

// A Message is a parsed body. It is never changed, and is safe for concurrent use.
type Message struct {
	delimiters
	// start is what comes before the first segment, such as a byte order mark.
	start    string
	segments []segment
	// byName has the indexes in segments of each name.
	byName map[string][]int
	// charset is that of the body. The texts have the body's bytes, and a value is decoded only when it is read.
	// If a delimiter's byte can be a part of a character in the charset, the texts are UTF-8 instead, and isDecoded is set.
	charset   charset.Charset
	isDecoded bool
	// mark is the byte order mark of a body that was decoded.
	mark []byte
	// isValidUTF8 is computed when it is first needed.
	isValidUTF8 func() bool
}

// A segment is one line. end has its line end, and any empty lines after it.
type segment struct{ name, text, end string }

// The levels of a segment, from the widest. Each is an index in [delimiters.levels].
const (
	fieldLevel = iota
	repeatLevel
	componentLevel
	subcomponentLevel
	levelCount
)

// delimiters are those that a message declares. One that it does not declare is empty.
type delimiters struct {
	levels             [levelCount]string
	escape, truncation string
}

// leadingSpace is what may come before the first segment.
const leadingSpace = "\uFEFF \t\r\n"

// Parse reads a body in a charset.
func Parse(body []byte, in charset.Charset) (*Message, error) {
	m := &Message{charset: in, isDecoded: !in.ExtendsASCII()}
	text := body
	if m.isDecoded {
		var err error
		if text, err = in.Decode(body); err != nil {
			return nil, err
		}
		if _, isMarked := charset.OfMark(body); isMarked {
			m.mark = body[:2]
		}
	}
	return m, m.read(string(text))
}

// ParseText reads text. Any bytes that are not UTF-8 are kept, and give an error only if their value is read.
func ParseText(text string) (*Message, error) {
	m := new(Message)
	return m, m.read(text)
}

// ParseHeader reads only the first MSH segment of a body, which may be a batch.
func ParseHeader(body []byte, in charset.Charset) (*Message, error) {
	if !in.ExtendsASCII() {
		return Parse(body, in)
	}
	for line := range bytes.FieldsFuncSeq(bytes.TrimLeft(body, leadingSpace), isLineEnd) {
		if !bytes.HasPrefix(line, []byte("FHS")) && !bytes.HasPrefix(line, []byte("BHS")) {
			return Parse(line, in)
		}
	}
	return nil, ErrNotHL7
}

func isLineEnd(r rune) bool { return r == '\r' || r == '\n' }

// isHeader reports whether a segment declares the delimiters in its first two fields.
func isHeader(name string) bool { return name == "MSH" || name == "BHS" || name == "FHS" }

func (m *Message) read(text string) (err error) {
	m.isValidUTF8 = sync.OnceValue(func() bool { return utf8.ValidString(text) })
	rest := strings.TrimLeft(text, leadingSpace)
	m.start = text[:len(text)-len(rest)]
	if m.delimiters, err = readDelimiters(rest); err != nil {
		return err
	}
	firstEnd := strings.IndexAny(rest, "\r\n")
	endsInLF := firstEnd >= 0 && rest[firstEnd] == '\n'
	m.byName = map[string][]int{}
	for rest != "" {
		if len(m.segments) == maxSegments {
			return fmt.Errorf("it has more than %d segments", maxSegments)
		}
		s := segment{text: rest[:m.segmentLength(rest, endsInLF)]}
		s.name, _, _ = strings.Cut(s.text, m.levels[fieldLevel])
		after := rest[len(s.text):]
		rest = strings.TrimLeft(after, " \t\r\n")
		s.end = after[:len(after)-len(rest)]
		m.byName[s.name] = append(m.byName[s.name], len(m.segments))
		m.segments = append(m.segments, s)
	}
	return nil
}

func readDelimiters(text string) (d delimiters, err error) {
	if len(text) < len("MSH|") || !isHeader(text[:3]) {
		return d, ErrNotHL7
	}
	const mostRead = 7 // one more than is valid
	characters := make([]string, 0, mostRead+3)
	for rest := text[3:]; rest != "" && !isLineEnd(rune(rest[0])) && len(characters) < mostRead; {
		_, size := utf8.DecodeRuneInString(rest)
		characters = append(characters, rest[:size])
		rest = rest[size:]
	}
	if len(characters) == 0 {
		return d, ErrNotHL7
	}
	if end := slices.Index(characters[1:], characters[0]); end >= 0 {
		characters = characters[:end+1]
	}
	isNoDelimiter := func(character string) bool {
		r, _ := utf8.DecodeRuneInString(character)
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == ' ')
	}
	isValid := len(characters) >= 3 && len(characters) < mostRead
	for i, character := range characters {
		isValid = isValid && !isNoDelimiter(character) && !slices.Contains(characters[:i], character)
	}
	if !isValid {
		return d, errors.New(`MSH-2 must have 2 to 5 different delimiters, such as ^~\&`)
	}
	characters = append(characters, "", "", "")
	d.levels = [levelCount]string{characters[0], characters[2], characters[1], characters[4]}
	d.escape = characters[3]
	d.truncation = characters[5]
	return d, nil
}

// segmentLength returns where the first segment of text ends. A CR always ends it. An LF does so only
// before another segment, because some senders leave the line breaks of a report in its field.
func (m *Message) segmentLength(text string, endsInLF bool) int {
	for at := 0; ; {
		next := strings.IndexAny(text[at:], "\r\n")
		if next < 0 {
			return len(text)
		}
		at += next
		following := strings.TrimLeft(text[at:], " \t\n")
		if following == "" || following[0] == '\r' || m.beginsSegment(following, endsInLF) {
			return at
		}
		at = len(text) - len(following)
	}
}

// beginsSegment reports whether text after an LF is a segment. In a message whose segments end in CR, its name must be a usual one.
func (m *Message) beginsSegment(text string, endsInLF bool) bool {
	text = strings.TrimPrefix(text, "\uFEFF")
	if len(text) < 3 || !isSegmentName(text[:3]) {
		return false
	}
	hasFields := strings.HasPrefix(text[3:], m.levels[fieldLevel])
	if endsInLF {
		return hasFields || len(text) == 3 || isLineEnd(rune(text[3]))
	}
	return hasFields && (text[0] == 'Z' || segmentTitle(text[:3]) != "")
}

func isSegmentName(name string) bool {
	isUpper := func(c byte) bool { return 'A' <= c && c <= 'Z' }
	isNext := func(c byte) bool { return isUpper(c) || ('0' <= c && c <= '9') }
	return len(name) == 3 && isUpper(name[0]) && isNext(name[1]) && isNext(name[2])
}

// Charset returns the charset of the body.
func (m *Message) Charset() charset.Charset { return m.charset }

// Count returns how many segments have a name.
func (m *Message) Count(name string) int { return len(m.byName[name]) }

// ForSending returns the body with each segment ending in one CR, and nothing before the first.
func (m *Message) ForSending() ([]byte, error) {
	size := 0
	for _, s := range m.segments {
		size += len(s.text) + 1
	}
	out := make([]byte, 0, size)
	for _, s := range m.segments {
		out = append(out, s.text...)
		out = append(out, '\r')
	}
	if m.isDecoded {
		return m.charset.Encode(out)
	}
	return out, nil
}
