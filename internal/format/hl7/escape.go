package hl7

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// letters returns the delimiter that each escape sequence of one letter stands for.
func (d delimiters) letters() [6][2]string {
	return [...][2]string{
		{"F", d.levels[fieldLevel]}, {"R", d.levels[repeatLevel]}, {"S", d.levels[componentLevel]},
		{"T", d.levels[subcomponentLevel]}, {"E", d.escape}, {"P", d.truncation},
	}
}

// otherSequence matches the escape sequences that have no plain text, such as those for highlighting.
var otherSequence = regexp.MustCompile(`^([HN]|\.[a-z]{2} ?[-+]?\d*|[CMZ][0-9A-Za-z]+)$`)

// formatting matches the sequences that only format text. A value that is read and set again keeps them.
var formatting = regexp.MustCompile(`^([HN]|\.(fi|nf|ce)|\.(sp|in|ti|sk) ?[-+]?\d*)$`)

// formattingLength returns the length of the formatting sequence that text begins with, or 0.
func (d delimiters) formattingLength(text string) int {
	const longest = 16
	after, found := strings.CutPrefix(text, d.escape)
	if !found || d.escape == "" {
		return 0
	}
	sequence, _, closed := strings.Cut(after[:min(len(after), longest)], d.escape)
	if !closed || !formatting.MatchString(sequence) || d.hasParts(sequence, fieldLevel) {
		return 0
	}
	return len(sequence) + 2*len(d.escape)
}

// unescape replaces the escape sequences of a value. It keeps an unknown one, and an escape character that begins none.
func (d delimiters) unescape(raw string) string {
	if d.escape == "" || !strings.Contains(raw, d.escape) {
		return raw
	}
	var text strings.Builder
	for {
		before, after, found := strings.Cut(raw, d.escape)
		text.WriteString(before)
		if !found {
			return text.String()
		}
		sequence, rest, closed := strings.Cut(after, d.escape)
		meaning, isSequence := d.meaningOf(sequence)
		if closed && isSequence {
			text.WriteString(meaning)
			raw = rest
		} else {
			text.WriteString(d.escape)
			raw = after
		}
	}
}

func (d delimiters) meaningOf(sequence string) (string, bool) {
	for _, letter := range d.letters() {
		if sequence == letter[0] && letter[1] != "" {
			return letter[1], true
		}
	}
	if sequence == ".br" {
		return "\n", true
	}
	if digits, isHex := strings.CutPrefix(sequence, "X"); isHex && digits != "" {
		data, err := hex.DecodeString(digits)
		return string(data), err == nil
	}
	return d.escape + sequence + d.escape, otherSequence.MatchString(sequence)
}

// Escape returns a value that has no delimiter, line end or framing byte.
func (d delimiters) Escape(value string) (string, error) {
	var raw strings.Builder
	raw.Grow(len(value))
	letters := d.letters()
	for value != "" {
		if n := d.formattingLength(value); n > 0 {
			raw.WriteString(value[:n])
			value = value[n:]
			continue
		}
		sequence, size := "", 1
		for _, letter := range letters {
			if letter[1] != "" && letter[1][0] == value[0] && strings.HasPrefix(value, letter[1]) {
				sequence, size = letter[0], len(letter[1])
			}
		}
		switch c := value[0]; {
		case sequence != "":
		case c == '\n':
			sequence = ".br"
		case c < ' ' && c != '\t':
			sequence = fmt.Sprintf("X%02X", c)
		}
		switch {
		case sequence == "":
			raw.WriteByte(value[0])
		case d.escape == "":
			return "", errors.New("the value has a delimiter or a line break, and MSH-2 declares no escape character")
		default:
			raw.WriteString(d.escape + sequence + d.escape)
		}
		value = value[size:]
	}
	return raw.String(), nil
}

// decode returns bytes of the message as UTF-8.
func (m *Message) decode(raw string) (string, error) {
	if isASCII(raw) || ((m.isDecoded || m.charset.IsUTF8()) && utf8.ValidString(raw)) {
		return raw, nil
	}
	text, err := m.charset.Decode([]byte(raw))
	if err != nil || m.isDecoded {
		return "", fmt.Errorf("its bytes are not text in %s; set charset on the source to the one that the sender uses, such as ISO-8859-1", m.charset)
	}
	return string(text), nil
}

// encode is the reverse of [Message.decode].
func (m *Message) encode(text string) (string, error) {
	switch {
	case isASCII(text):
		return text, nil
	case !utf8.ValidString(text):
		return "", errors.New("the value is not text")
	case m.charset.IsUTF8() && strings.EqualFold(m.raw(0, charsetPath), "ASCII"):
		return "", errors.New("the value is not ASCII, which MSH-18 declares; set MSH-18 to UNICODE UTF-8")
	case m.charset.IsUTF8() && !m.isValidUTF8():
		return "", errors.New("the message has bytes that are not UTF-8, so the value would be in another charset; set charset on the source")
	}
	encoded, err := m.charset.Encode([]byte(text))
	if m.isDecoded {
		return text, err
	}
	return string(encoded), err
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
