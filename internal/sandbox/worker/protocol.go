package worker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// flag is a worker's first argument. The second is its memory, in bytes.
const flag = "--sluice-worker"

// greeting is the line that a worker writes when it is ready. Other packages may have printed before it.
const greeting = "sluice worker 1\n"

// The exit codes of a worker. Go's runtime uses the first when the system refuses it memory or its stack overflows.
const (
	exitFatal  = 2
	exitMemory = 3
	exitTime   = 4
)

// Source is what a worker compiles.
type Source struct {
	// Language names the [Compiler].
	Language, Text string
	// Definitions are the imported definitions that Text needs.
	Definitions string
	// Depth is the deepest nesting of JSON or XML that the program may read or make.
	Depth int
}

// Input is what a program is given, besides the body.
type Input struct {
	// Form tells the program which kind of result the caller wants.
	Form int

	ID, TraceID, Key, IdempotencyKey string
	Attempt                          int
	Meta                             devices.Metadata
	// Namespaces are the channel's XML namespaces, by prefix.
	Namespaces map[string]string
	// FindRow reads the channel's tables. It is not sent: a worker gets one that asks its parent.
	FindRow lookup.Finder

	// Vars and MaxBody are used only by scripts.
	Vars    map[string]string
	MaxBody devices.Size
}

// Output is what a program produced.
type Output struct {
	devices.Result
	Lines []devices.Line
	// Type is the type of Data. It is empty if there is no data.
	Type string
	Data string
	// Meta replaces the message's metadata if SetsMeta is true.
	Meta     devices.Metadata
	SetsMeta bool
}

// A request is followed by the body, unless the worker still has it.
type request struct {
	Source
	Input
	Time     time.Duration
	SameBody bool
}

// A reply is followed by its output's Data.
type reply struct {
	Output
	Took      time.Duration
	OutOfTime bool
	// KeepsBody is set if the worker keeps the parsed body for the next job.
	KeepsBody bool
	// NeedsRow, if set, is the only field that is. The job goes on when the parent has sent the row.
	NeedsRow *rowRequest
}

// A stream carries frames both ways. A frame is two sizes, a header in gob, and raw data.
type stream struct {
	in             *bufio.Reader
	out            *bufio.Writer
	sent, received bytes.Buffer
	encoder        *gob.Encoder
	decoder        *gob.Decoder
}

// frameSizes are the sizes of a frame's header and data.
type frameSizes struct{ header, data int }

func (f frameSizes) total() devices.Size { return devices.Size(f.header + f.data) }

func newStream(in io.Reader, out io.Writer) *stream {
	const buffer = 64 << 10
	s := &stream{in: bufio.NewReaderSize(in, buffer), out: bufio.NewWriterSize(out, buffer)}
	s.encoder = gob.NewEncoder(&s.sent)
	s.decoder = gob.NewDecoder(&s.received)
	return s
}

// send writes a frame. Its data is raw or text; the other must be empty.
func (s *stream) send(header any, raw []byte, text string) error {
	s.sent.Reset()
	if err := s.encoder.Encode(header); err != nil {
		return err
	}
	sizes := binary.BigEndian.AppendUint64(nil, uint64(s.sent.Len()))
	sizes = binary.BigEndian.AppendUint64(sizes, uint64(len(raw)+len(text)))
	// The writer keeps its first error for Flush.
	_, _ = s.out.Write(sizes)
	_, _ = s.out.Write(s.sent.Bytes())
	_, _ = s.out.Write(raw)
	_, _ = s.out.WriteString(text)
	return s.out.Flush()
}

// readSizes waits for the next frame, and returns its sizes.
func (s *stream) readSizes() (frameSizes, error) {
	var sizes [16]byte
	_, err := io.ReadFull(s.in, sizes[:])
	header := binary.BigEndian.Uint64(sizes[:8])
	data := binary.BigEndian.Uint64(sizes[8:])
	return frameSizes{header: int(header), data: int(data)}, err
}

func (s *stream) readHeader(size int, into any) error {
	s.received.Reset()
	s.received.Grow(size + bytes.MinRead)
	if _, err := io.CopyN(&s.received, s.in, int64(size)); err != nil {
		return err
	}
	return s.decoder.Decode(into)
}

func (s *stream) readBytes(size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(s.in, data)
	return data, err
}

func (s *stream) readText(size int) (string, error) {
	var text strings.Builder
	text.Grow(size)
	for text.Len() < size {
		piece, err := s.in.Peek(min(size-text.Len(), s.in.Size()))
		if err != nil {
			return "", err
		}
		text.Write(piece)
		_, _ = s.in.Discard(len(piece)) // they are in the buffer
	}
	return text.String(), nil
}

// hasLargeBuffers reports whether a large header has made the stream's buffers large.
func (s *stream) hasLargeBuffers() bool { return s.sent.Cap()+s.received.Cap() > 1<<20 }
