package hl7

import (
	"slices"
	"strings"
)

// Bytes returns the changed body.
func (e *Editor) Bytes() ([]byte, error) {
	size := len(e.m.start)
	for _, s := range e.m.segments {
		size += len(s.text) + len(s.end)
	}
	w := writer{delimiters: e.m.delimiters, lineEnd: e.m.lineEnd(), out: make([]byte, 0, size+256)}
	w.out = append(w.out, e.m.start...)
	for i := range e.segments {
		w.writeSegment(&e.segments[i])
	}
	if !e.m.isDecoded {
		return w.out, nil
	}
	encoded, err := e.m.charset.Encode(w.out)
	return slices.Concat(e.m.mark, encoded), err
}

// lineEnd returns the end for a new segment, which is that of the first one.
func (m *Message) lineEnd() string {
	for _, end := range []string{"\r\n", "\n"} {
		if strings.HasPrefix(m.segments[0].end, end) {
			return end
		}
	}
	return "\r"
}

type writer struct {
	delimiters
	lineEnd string
	out     []byte
	// isOpen says that the last segment has no line end.
	isOpen bool
}

func (w *writer) writeSegment(s *editedSegment) {
	if !s.isRemoved {
		if w.isOpen {
			w.out = append(w.out, w.lineEnd...)
		}
		w.writeNode(&s.node, fieldLevel)
		w.out = append(w.out, s.end...)
		w.isOpen = s.end == ""
	}
	for _, follower := range s.followers {
		follower.end = w.lineEnd
		w.writeSegment(follower)
	}
}

func (w *writer) writeNode(n *node, level int) {
	if n.pieces == nil {
		w.out = append(w.out, n.text...)
	}
	separator := ""
	for _, piece := range n.pieces {
		if !piece.isRemoved {
			w.out = append(w.out, separator...)
			w.writeNode(piece, level+1)
			separator = w.levels[level]
		}
	}
}
