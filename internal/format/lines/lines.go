// Package lines reads text line by line, and is the format whose parts are lines.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/units"
)

// Format returns the format whose parts are the lines that are not empty.
func Format() *format.Format {
	return &format.Format{Name: "lines", Title: "text", Split: split, Part: "line", NoParts: "the body has no line with text"}
}

func split(_ context.Context, in format.Input, o format.Options) iter.Seq2[[]byte, error] {
	return format.UntilError(func(yield func([]byte) bool) error {
		r := NewReader(in, o.MaxPart)
		for r.Next() {
			if len(r.Text) > 0 && !yield(r.Text) {
				return nil
			}
		}
		return r.Err
	})
}

// sampleSize is how much of the input decides what ends a line.
const sampleSize = 1 << 20

// A Reader reads lines that end in LF or CRLF. If the start of the input has no LF, they end in CR.
type Reader struct {
	// Text is the current line, and End is the bytes that end it. Both are valid until the next call of Next.
	Text, End []byte
	// Number is that of the current line, counted from 1.
	Number int
	// Err is why Next returned false. It is nil at the end of the input.
	Err error
	// EndsInCR may be changed before the first call of Next.
	EndsInCR bool

	in    *bufio.Reader
	limit devices.Size
	line  []byte
}

// NewReader returns a reader that refuses a line above limit.
func NewReader(in format.Input, limit devices.Size) *Reader {
	// Decoding makes text at most three times as large.
	size := min(sampleSize, 3*in.Bytes.Size()+1)
	r := &Reader{in: bufio.NewReaderSize(in.Text(), int(size)), limit: limit}
	sample := r.Sample()
	r.EndsInCR = bytes.IndexByte(sample, '\n') < 0 && bytes.IndexByte(sample, '\r') >= 0
	return r
}

// Sample returns the start of what follows the current line. It invalidates Text and End.
func (r *Reader) Sample() []byte {
	sample, _ := r.in.Peek(r.in.Size()) // Next meets the same error later
	return sample
}

// Next reads the next line, and reports whether there is one.
func (r *Reader) Next() bool {
	line, err := r.readLine()
	atEnd := errors.Is(err, io.EOF)
	if err != nil && !atEnd {
		r.Err = err
		return false
	}
	if atEnd {
		line = bytes.TrimSuffix(line, []byte("\x1a")) // DOS marks the end of a file so
	}
	r.Number++
	// CR CR LF occurs when a Windows program converts CRLF text again.
	r.Text = bytes.TrimRight(line, "\r\n")
	r.End = line[len(r.Text):]
	return len(line) > 0
}

func (r *Reader) readLine() ([]byte, error) {
	end := byte('\n')
	if r.EndsInCR {
		end = '\r'
	}
	r.line = r.line[:0]
	for {
		piece, err := r.in.ReadSlice(end)
		r.line = append(r.line, piece...)
		if devices.Size(len(r.line)-len("\r\n")) > r.limit {
			return nil, TooLong(r.Number+1, "line", r.limit)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if r.EndsInCR && err == nil {
			r.readLineFeed()
		}
		return r.line, err
	}
}

// readLineFeed adds the LF to a line that ends in CRLF.
func (r *Reader) readLineFeed() {
	if next, _ := r.in.Peek(1); string(next) == "\n" {
		r.line = append(r.line, '\n')
		_, _ = r.in.Discard(1) // it is in the buffer
	}
}

// TooLong returns the error for a line, a row or an element that begins on a line, and is above the limit.
func TooLong(line int, thing string, limit devices.Size) error {
	return format.ErrorAt(line, "the %s is larger than the limit of %s, which is the server's --max-body", thing, units.FormatSize(limit))
}
