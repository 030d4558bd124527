package xmlformat

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

var (
	errTooLarge          = errors.New("a token or a recording is too large")
	errTooManyAttributes = fmt.Errorf("an element has more than %d attributes", maxAttributes)
)

// A recorder is the decoder's input. It keeps the text of the current token, or of a whole element while that is recorded.
type recorder struct {
	from  io.Reader
	limit devices.Size
	// buffer has the text from the offset base on, and unread is the index of its first byte that was not read yet.
	buffer []byte
	base   int64
	unread int
	// tokenStart is the offset of the current token, and keptStart is the first offset that must stay in the buffer.
	tokenStart, keptStart int64
	recording             bool
}

func (r *recorder) beginToken(offset int64) {
	r.tokenStart = offset
	if !r.recording {
		r.keptStart = offset
	}
}

// kept returns the text from the start of the recording up to an offset.
func (r *recorder) kept(end int64) []byte { return r.buffer[r.keptStart-r.base : end-r.base] }

// Read is never called, because the decoder prefers ReadByte.
func (*recorder) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// ReadByte implements [io.ByteReader].
func (r *recorder) ReadByte() (byte, error) {
	if r.unread == len(r.buffer) {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	c := r.buffer[r.unread]
	r.unread++
	return c, nil
}

func (r *recorder) fill() error {
	if len(r.buffer) == cap(r.buffer) {
		if err := r.makeRoom(); err != nil {
			return err
		}
	}
	n, err := io.ReadAtLeast(r.from, r.buffer[len(r.buffer):cap(r.buffer)], 1)
	r.buffer = r.buffer[:len(r.buffer)+n]
	return err
}

// makeRoom drops the text that is no longer needed. It grows the buffer to at least twice what is left.
func (r *recorder) makeRoom() error {
	const minRoom = 4096
	kept := r.buffer[r.keptStart-r.base:]
	if devices.Size(len(kept)) > r.limit {
		return errTooLarge
	}
	if hasTooManyAttributes(r.buffer[r.tokenStart-r.base:]) {
		return errTooManyAttributes
	}
	r.buffer = append(r.buffer[:0], kept...)
	r.buffer = slices.Grow(r.buffer, max(len(kept), minRoom))
	r.base = r.keptStart
	r.unread = len(kept)
	return nil
}

// hasTooManyAttributes checks a token before the decoder has read all of it, because an attribute takes far more memory than text.
func hasTooManyAttributes(token []byte) bool {
	isTag := len(token) > 1 && token[0] == '<' && token[1] != '!' && token[1] != '?'
	if !isTag {
		return false
	}
	for range maxAttributes + 1 {
		start := bytes.IndexAny(token, `"'`)
		if start < 0 {
			return false
		}
		_, token, _ = bytes.Cut(token[start+1:], token[start:start+1])
	}
	return true
}
