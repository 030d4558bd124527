package repository

import (
	"encoding/binary"
	"io"
)

const (
	// copyHeader is the signature of COPY's binary format, no flags, and no extension.
	copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	// copyChunk is how much gathers before it is sent. The server works on one chunk while the next is made.
	copyChunk = 32 << 10
)

// A copyStream writes the data of several COPY statements in a row, where the
// driver would wait for the server's answer to each. It keeps its first error.
type copyStream struct {
	to io.Writer
	// buffer ends in a CopyData message that begins at open, and whose length is not set yet.
	buffer []byte
	open   int
	err    error
}

func newCopyStream(to io.Writer) *copyStream {
	return &copyStream{to: to, buffer: make([]byte, 0, copyChunk+copyChunk/4)}
}

func (s *copyStream) begin() {
	s.openMessage()
	s.buffer = append(s.buffer, copyHeader...)
}

// add takes the buffer back with rows appended, and adds rest after them. It
// sends that in chunks too, since the server makes room for each message whole.
func (s *copyStream) add(buffer, rest []byte) {
	for s.buffer = buffer; ; {
		n := min(len(rest), max(copyChunk-len(s.buffer), 0))
		if s.buffer, rest = append(s.buffer, rest[:n]...), rest[n:]; len(s.buffer) < copyChunk {
			return
		}
		s.closeMessage()
		s.flush()
		s.openMessage()
	}
}

// end adds the format's trailer, and the message CopyDone.
func (s *copyStream) end() {
	s.buffer = append(s.buffer, 0xff, 0xff)
	s.closeMessage()
	s.buffer = append(s.buffer, 'c', 0, 0, 0, 4)
}

func (s *copyStream) openMessage() {
	s.open, s.buffer = len(s.buffer), append(s.buffer, 'd', 0, 0, 0, 0)
}

func (s *copyStream) closeMessage() {
	binary.BigEndian.PutUint32(s.buffer[s.open+1:], uint32(len(s.buffer)-s.open-1))
}

func (s *copyStream) flush() {
	if s.err == nil {
		_, s.err = s.to.Write(s.buffer)
	}
	s.buffer = s.buffer[:0]
}
