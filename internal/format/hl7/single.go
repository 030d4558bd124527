package hl7

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

var delimitersPath = MustPath("MSH-2")

// CheckSingle fails if the body has more than one message, also where no line end comes between them.
func (m *Message) CheckSingle() error {
	if m.IsBatch() {
		return ErrBatch
	}
	header := m.segments[0].text
	delimiters := header[3 : 3+len(m.levels[fieldLevel])+len(m.raw(0, delimitersPath))]
	for i, s := range m.segments {
		text := s.text
		if i == 0 {
			text = text[3:]
		}
		if HasInnerHeader([]byte(text), []byte(delimiters)) {
			return fmt.Errorf("segment %d: %w", i+1, ErrInnerHeader)
		}
	}
	return nil
}

// IsBatch reports whether the body has several MSH segments, or the header of a batch.
func (m *Message) IsBatch() bool { return m.Count("MSH") != 1 || m.Count("BHS")+m.Count("FHS") > 0 }

// CheckUnambiguous fails for a path that would read the first of several messages, as if it stood for them all.
func (m *Message) CheckUnambiguous(p Path) error {
	isEnvelope := slices.Contains([]string{"FHS", "BHS", "BTS", "FTS"}, p.Segment)
	if m.Count("MSH") > 1 && p.nth == 0 && !isEnvelope {
		return ErrBatch
	}
	return nil
}

// The errors for a body that is not one message.
var (
	ErrBatch       = errors.New("the body is a batch, and not one HL7 message; divide it with a split by: hl7")
	ErrInnerHeader = errors.New("another message seems to begin here; it needs a line end before it, and MSH in capitals")
)

// HasInnerHeader reports whether text has MSH in any letter case, followed by the delimiters of a header.
func HasInnerHeader(text, delimiters []byte) bool {
	for {
		before, after, found := bytes.Cut(text, delimiters)
		if !found {
			return false
		}
		if bytes.EqualFold(before[max(0, len(before)-3):], []byte("MSH")) {
			return true
		}
		text = after
	}
}
