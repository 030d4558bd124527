package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxLineOverhead is what a line may contain besides its body.
const maxLineOverhead = 8 * devices.MB

var errNoEnd = errors.New(`the export breaks off here, without its closing {"end":true} line; ` +
	`export it again, or remove its first line to import just this part`)

// A Reader reads JSON Lines as an editor or a shell may have saved them. The
// opening and closing lines are optional, but an opening needs its closing.
type Reader struct {
	in      *bufio.Reader
	maxBody devices.Size
	text    []byte
	line    int
	// afterCR says that the last line ended in a carriage return, so a line feed adds none.
	afterCR bool
	// open says that an export has begun and not ended, and begun that the file has had a line.
	open, begun bool
}

// NewReader returns a reader that refuses a body over maxBody.
func NewReader(r io.Reader, maxBody devices.Size) *Reader {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return &Reader{in: bufio.NewReaderSize(decoded, bufferSize), maxBody: maxBody}
}

// Line is the number of the line that was read last, from 1.
func (r *Reader) Line() int { return max(r.line, 1) }

// Next returns the next message, or [io.EOF] after the last. Any other error is about [Reader.Line].
func (r *Reader) Next() (*Record, error) {
	for {
		err := r.readLine()
		switch {
		case errors.Is(err, io.EOF) && r.open:
			return nil, errNoEnd
		case errors.Is(err, io.EOF) && !r.begun:
			return nil, errors.New("the file is empty")
		case err != nil:
			return nil, err
		}
		// Files that are joined have a byte order mark at each joint.
		text := bytes.TrimSpace(bytes.TrimLeft(r.text, "\uFEFF"))
		if len(text) == 0 {
			continue
		}
		l, err := parse(text)
		if cap(r.text) > int(maxLineOverhead) {
			// Parsing has made several copies of a large line. Collect them now, or the heap would grow to twice their size.
			r.text = nil
			runtime.GC()
		}
		r.begun = true
		switch {
		case err != nil:
			return nil, err
		case l.Version != nil && r.open:
			return nil, errNoEnd
		case l.Version != nil || l.End:
			r.open = !l.End
		default:
			return l.record(r.maxBody)
		}
	}
}

// readLine fills r.text. A [bufio.Scanner] would search a long line from its start after every read.
func (r *Reader) readLine() error {
	r.text = r.text[:0]
	counted := false
	for {
		_, err := r.in.Peek(1)
		if errors.Is(err, io.EOF) {
			if counted {
				return nil
			}
			return io.EOF
		}
		piece, _ := r.in.Peek(r.in.Buffered())
		if r.afterCR && err == nil && piece[0] == '\n' {
			r.afterCR = false
			_, _ = r.in.Discard(1)
			continue
		}
		if !counted {
			r.line++
			counted = true
		}
		if err != nil {
			return fmt.Errorf("the file did not arrive whole: %w", err)
		}
		n := bytes.IndexAny(piece, "\r\n")
		ended := n >= 0
		r.afterCR = ended && piece[n] == '\r'
		if !ended {
			n = len(piece)
		}
		if limit := 2*r.maxBody + maxLineOverhead; devices.Size(len(r.text)+n) > limit {
			return fmt.Errorf("%w: the line is over %s; each message needs a line of its own", devices.ErrTooLarge, units.FormatSize(limit))
		}
		if len(r.text)+n > cap(r.text) {
			r.text = slices.Grow(r.text, len(r.text)) // append alone would copy a long line five times over
		}
		r.text = append(r.text, piece[:n]...)
		if ended {
			_, _ = r.in.Discard(n + 1)
			return nil
		}
		_, _ = r.in.Discard(n)
	}
}
