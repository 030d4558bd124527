// Package mllpwire reads and writes the frames of MLLP: the byte 0x0B, a message, and the bytes 0x1C 0x0D.
package mllpwire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	start = 0x0b
	end   = 0x1c
	// ChunkSize is the most that a reader takes from its connection at once.
	ChunkSize = 16 << 10
)

// ErrTooLarge is the error for a frame above the limit. The frame has been read to its end.
var ErrTooLarge = errors.New("the frame is too large")

// A JunkError is a byte between frames that is not white space.
type JunkError byte

func (e JunkError) Error() string {
	const tlsHandshake, tlsAlert = 0x16, 0x15
	if e == tlsHandshake || e == tlsAlert {
		return "the other side uses TLS"
	}
	return fmt.Sprintf("the byte 0x%02X came outside a frame, so this is not MLLP", byte(e))
}

// HasFramingByte reports whether a message has a byte that begins or ends a frame.
func HasFramingByte(message []byte) bool {
	return bytes.IndexByte(message, start) >= 0 || bytes.IndexByte(message, end) >= 0
}

// Write writes one frame. A small one is a single write, because some receivers expect it in one read.
func Write(to io.Writer, message []byte) error {
	frame := net.Buffers{{start}, message, {end, '\r'}}
	if len(message) <= 4*ChunkSize {
		frame = net.Buffers{slices.Concat(frame...)}
	}
	_, err := frame.WriteTo(to)
	return err
}

// A Reader reads frames.
type Reader struct {
	from *bufio.Reader
	// Restarts counts the half frames that were dropped because a new frame began within them.
	Restarts int
}

// NewReader returns a reader of frames.
func NewReader(from io.Reader) *Reader { return &Reader{from: bufio.NewReaderSize(from, ChunkSize)} }

// Await waits until a frame begins. It gives [io.EOF] if the connection ends first.
func (r *Reader) Await() error {
	for {
		c, err := r.from.ReadByte()
		switch {
		case err != nil:
			return err
		case c == start:
			return nil
		case c != '\r' && c != '\n' && c != ' ' && c != 0:
			return JunkError(c)
		}
	}
}

// ReadRest returns the message of the frame that has begun. With [ErrTooLarge] it returns the message's start.
// It calls progress, which may be nil, with the size that it keeps before each further chunk.
func (r *Reader) ReadRest(limit int, progress func(size int) error) (message []byte, err error) {
	isTooLarge := false
	for isLast := false; !isLast; {
		if progress != nil {
			if err := progress(len(message)); err != nil {
				return nil, err
			}
		}
		before := len(message)
		message, isLast, err = r.appendChunk(message)
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		if isTooLarge {
			message = message[:before]
		} else if len(message) > limit {
			isTooLarge = true
			message = bytes.Clone(message[:min(limit, ChunkSize)])
		}
	}
	if isTooLarge {
		return message, ErrTooLarge
	}
	// The start byte alone may be a line break in a report, so only one before a header begins a frame again.
	if at := bytes.LastIndex(message, []byte("\x0bMSH")); at >= 0 {
		r.Restarts++
		message = message[at+1:]
	}
	return message, nil
}

func (r *Reader) appendChunk(message []byte) (_ []byte, isLast bool, err error) {
	chunk, err := r.from.ReadSlice(end)
	message = append(message, chunk...)
	if errors.Is(err, bufio.ErrBufferFull) {
		return message, false, nil
	} else if err != nil {
		return nil, false, err
	}
	next, err := r.from.Peek(1)
	if err != nil || next[0] != '\r' {
		return message, false, err
	}
	_, err = r.from.Discard(1)
	return message[:len(message)-1], true, err
}

// Read returns the next frame's message.
func (r *Reader) Read(limit int) ([]byte, error) {
	if err := r.Await(); err != nil {
		return nil, err
	}
	return r.ReadRest(limit, nil)
}
