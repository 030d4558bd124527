package file

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// An encoder gives the bytes of the files that one device writes.
type encoder struct {
	// charset is nil if the device has no such setting.
	charset *charset.Charset
	appends bool
	// start begins each file: it is the byte order mark, if the charset needs one, and the header.
	start   []byte
	newline []byte
}

func newEncoder(c WriteConfig) (e encoder, err error) {
	to, err := charset.Lookup(c.Charset)
	if err != nil {
		return e, err
	}
	e.appends = c.Append
	if c.Charset != "" {
		e.charset = &to
	}
	e.newline, _ = to.Encode([]byte("\n")) // every charset has it
	header := c.Header
	if header != "" && !strings.HasSuffix(header, "\n") {
		header += "\n"
	}
	encoded, err := to.Encode([]byte(header))
	e.start = slices.Concat(to.Mark(), encoded)
	return e, err
}

// record returns a message's bytes, without the start of the file. If they are appended, they end in a newline.
func (e encoder) record(m *devices.Message) ([]byte, error) {
	body, err := e.convert(m)
	if err != nil {
		return nil, devices.Permanent(fmt.Errorf("charset: %w", err))
	}
	if e.appends && !bytes.HasSuffix(body, e.newline) {
		body = slices.Concat(body, e.newline)
	}
	return body, nil
}

func (e encoder) convert(m *devices.Message) ([]byte, error) {
	if e.charset != nil {
		body, err := formats.Convert(m.Body(), m.Charset(), *e.charset)
		return bytes.TrimPrefix(body, e.charset.Mark()), err
	}
	name := formats.MisdeclaredAs(m.Body(), m.Charset())
	if e.appends || len(e.start) > 0 {
		// The file has other text too, and all of it must be in one charset.
		from, _ := formats.CharsetOf(m.Body(), m.Charset())
		if _, isMarked := charset.OfMark(m.Body()); isMarked || !from.IsUTF8() || name != "" {
			name = "UTF-8"
		}
	}
	if name == "" {
		return m.Body(), nil
	}
	to, err := charset.Lookup(name)
	if err != nil {
		return nil, err
	}
	return formats.Convert(m.Body(), m.Charset(), to)
}

// file returns the bytes of a new file that has these records.
func (e encoder) file(records []byte) []byte {
	if len(e.start) == 0 {
		return records
	}
	return slices.Concat(e.start, records)
}
