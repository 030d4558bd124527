package pg

import (
	"encoding/binary"
	"io"
)

const (
	// copyHeader is the signature of COPY's binary format, no flags, and no extension.
	copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	// copyChunk is how many bytes are buffered before they are sent. The server works on one chunk while the next is
	// built.
	copyChunk = 32 << 10
)

// A CopyStream writes the data of several COPY statements without a pause. The driver's own COPY would wait for the
// server's answer to each.
type CopyStream struct {
	to io.Writer
	// Buffer has the bytes that are not sent yet. It ends in a CopyData message that begins at the index open, and
	// whose length is not set yet.
	Buffer []byte
	open   int
	// Err is the first error of a write. After it, nothing more is sent.
	Err error
}

// NewCopyStream returns a stream that writes to a connection's socket.
func NewCopyStream(to io.Writer) *CopyStream {
	return &CopyStream{to: to, Buffer: make([]byte, 0, copyChunk+copyChunk/4)}
}

// Begin starts the data of one COPY statement.
func (s *CopyStream) Begin() {
	s.openMessage()
	s.Buffer = append(s.Buffer, copyHeader...)
}

// Add adds a row. buffer is Buffer with the start of the row appended, and rest is the remainder of the row. A long
// rest is sent in chunks, because the server allocates memory for each whole message.
func (s *CopyStream) Add(buffer, rest []byte) {
	s.Buffer = buffer
	for {
		n := min(len(rest), max(copyChunk-len(s.Buffer), 0))
		s.Buffer = append(s.Buffer, rest[:n]...)
		rest = rest[n:]
		if len(s.Buffer) < copyChunk {
			return
		}
		s.closeMessage()
		s.Flush()
		s.openMessage()
	}
}

// End finishes the data of one COPY statement, with the format's trailer and the message CopyDone.
func (s *CopyStream) End() {
	s.Buffer = append(s.Buffer, 0xff, 0xff)
	s.closeMessage()
	s.Buffer = append(s.Buffer, 'c', 0, 0, 0, 4)
}

func (s *CopyStream) openMessage() {
	s.open = len(s.Buffer)
	s.Buffer = append(s.Buffer, 'd', 0, 0, 0, 0)
}

func (s *CopyStream) closeMessage() {
	binary.BigEndian.PutUint32(s.Buffer[s.open+1:], uint32(len(s.Buffer)-s.open-1))
}

// Flush sends the buffer and empties it.
func (s *CopyStream) Flush() {
	if s.Err == nil {
		_, s.Err = s.to.Write(s.Buffer)
	}
	s.Buffer = s.Buffer[:0]
}
