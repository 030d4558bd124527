package hl7format

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/format/lines"
)

// padding is what may surround a message in a file: white space, byte order marks, the frames of a recorded connection, and the end mark of DOS.
const padding = " \t\r\n\uFEFF\x0b\x1c\x1a"

// split yields each message of a file with its own bytes, and checks the file's headers and trailers.
func split(_ context.Context, in format.Input, o format.Options) iter.Seq2[[]byte, error] {
	return format.UntilError(func(yield func([]byte) bool) error {
		var from io.Reader = io.NewSectionReader(in.Bytes, 0, in.Bytes.Size())
		if !in.Charset.ExtendsASCII() {
			from = in.Text()
		}
		scanner := bufio.NewScanner(from)
		scanner.Buffer(nil, int(o.MaxPart)+len("\r\n"))
		scanner.Split(scanLine)
		s := &splitter{limit: o.MaxPart, yield: yield}
		for scanner.Scan() && !s.stopped {
			s.line++
			if err := s.add(scanner.Bytes()); err != nil {
				return err
			}
		}
		switch err := scanner.Err(); {
		case s.stopped:
			return nil
		case errors.Is(err, bufio.ErrTooLong):
			return lines.TooLong(s.line+1, "segment", o.MaxPart)
		case err != nil:
			return err
		}
		return s.finish()
	})
}

// scanLine is a [bufio.SplitFunc] for lines with their ends, which are CR, LF or CRLF.
func scanLine(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, "\r\n") + 1
	switch {
	case !atEOF && (end == 0 || end == len(data)), len(data) == 0:
		return 0, nil, nil
	case end == 0:
		end = len(data)
	case bytes.HasPrefix(data[end-1:], []byte("\r\n")):
		end++
	}
	return end, data[:end], nil
}

// An envelope is a file or a batch, between its header and its trailer.
type envelope struct {
	// line is that of the header, or 0 if there is none.
	line  int
	count int
}

type splitter struct {
	limit   devices.Size
	yield   func([]byte) bool
	stopped bool
	line    int
	// message is the current one, which begins on firstLine. It is empty between messages.
	message   []byte
	firstLine int
	// separator is the field separator of the last header.
	separator byte
	// file counts batches, and batch counts messages.
	file, batch envelope
}

func (s *splitter) add(line []byte) error {
	text := bytes.TrimLeft(line, padding)
	name := s.nameOf(text)
	rest := text[len(name):]
	if hl7.HasInnerHeader(rest, []byte(`|^~\&`)) {
		return format.ErrorAt(s.line, "%v", hl7.ErrInnerHeader)
	}
	switch {
	case name == "" && len(s.message) == 0 && len(text) > 0:
		return format.ErrorAt(s.line, "there is text before any MSH segment, so this is not HL7")
	case name == "" && len(s.message) == 0:
		return nil
	case name == "":
		return s.extend(line)
	}
	s.endMessage()
	if name == "BTS" || name == "FTS" {
		return s.checkTrailer(name, text)
	}
	s.separator = text[3]
	switch name {
	case "FHS":
		err := s.checkClosed()
		s.file = envelope{line: s.line}
		return err
	case "BHS":
		err := unclosed(s.batch, "BHS", "BTS")
		s.batch = envelope{line: s.line}
		s.file.count++
		return err
	}
	if _, err := hl7.ParseHeader(text, charset.Charset{}); err != nil {
		return format.ErrorAt(s.line, "%v", err)
	}
	if s.batch.line == 0 && s.batch.count == 0 {
		s.file.count++ // a batch needs no header
	}
	s.batch.count++
	s.firstLine = s.line
	return s.extend(text)
}

// nameOf returns the name of a header or a trailer, or "" for any other line.
func (s *splitter) nameOf(text []byte) string {
	if len(text) < 3 {
		return ""
	}
	rest := bytes.TrimRight(text[3:], padding)
	switch name := string(text[:3]); name {
	case "MSH", "BHS", "FHS":
		if len(rest) > 0 && (rest[0] == s.separator || parse(text) != nil) {
			return name
		}
	case "BTS", "FTS":
		if len(rest) == 0 || rest[0] == s.separator {
			return name
		}
	}
	return ""
}

func (s *splitter) extend(line []byte) error {
	s.message = append(s.message, line...)
	if devices.Size(len(s.message)) > s.limit {
		return lines.TooLong(s.firstLine, "message", s.limit)
	}
	return nil
}

// endMessage yields the current message, up to the line end of its last segment.
func (s *splitter) endMessage() {
	if len(s.message) == 0 {
		return
	}
	content := bytes.TrimRight(s.message, "\r\n\x0b\x1c\x1a")
	after := s.message[len(content):]
	end := 0
	if bytes.HasPrefix(after, []byte("\r\n")) {
		end = 2
	} else if len(after) > 0 && (after[0] == '\r' || after[0] == '\n') {
		end = 1
	}
	s.stopped = !s.yield(s.message[:len(content)+end])
	s.message = s.message[:0]
}

func (s *splitter) checkTrailer(name string, text []byte) error {
	ended, things := &s.batch, "messages"
	if name == "FTS" {
		if err := unclosed(s.batch, "BHS", "BTS"); err != nil {
			return err
		}
		ended, things = &s.file, "batches"
	}
	count := ended.count
	*ended = envelope{}
	s.batch = envelope{}
	fields := bytes.Split(bytes.TrimRight(text, padding), []byte{s.separator})
	if len(fields) < 2 || len(bytes.TrimSpace(fields[1])) == 0 {
		return nil
	}
	if stated, err := strconv.Atoi(string(bytes.TrimSpace(fields[1]))); err != nil || stated != count {
		return format.ErrorAt(s.line, "%s-1 counts %.20q %s, but there are %d", name, fields[1], things, count)
	}
	return nil
}

func (s *splitter) finish() error {
	if err := s.checkClosed(); err != nil {
		return err
	}
	s.endMessage()
	return nil
}

func (s *splitter) checkClosed() error {
	return cmp.Or(unclosed(s.batch, "BHS", "BTS"), unclosed(s.file, "FHS", "FTS"))
}

func unclosed(e envelope, header, trailer string) error {
	if e.line == 0 {
		return nil
	}
	return format.ErrorAt(e.line, "this %s has no %s, so the file may be incomplete", header, trailer)
}
