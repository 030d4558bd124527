package jsonformat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/units"
)

// A NotArrayError says that the value to split is not an array.
type NotArrayError struct {
	// Type is the name that jq has for the value's type.
	Type string
}

func (e NotArrayError) Error() string { return "the value is of the type " + e.Type }

var (
	errStopped  = errors.New("the caller wants no more parts")
	errTrailing = errors.New("text follows the JSON value")
	errTooLarge = errors.New("a value is too large")
)

// split yields the text of each element of the array that [format.Options.Items] leads to.
func split(_ context.Context, in format.Input, o format.Options) iter.Seq2[[]byte, error] {
	return format.UntilError(func(yield func([]byte) bool) error {
		s := &splitter{Options: o, text: in.Text(), yield: yield}
		s.decoder = json.NewDecoder(s)
		s.decoder.UseNumber()
		err := s.readTo(o.Items)
		if err == nil {
			err = s.readEnd()
		}
		return s.explain(err, in)
	})
}

// A splitter reads one element at a time. It is the reader of its own decoder, so that it can limit a value's size.
type splitter struct {
	format.Options
	text    io.Reader
	decoder *json.Decoder
	yield   func([]byte) bool
	// read counts the bytes that the decoder has got.
	read int64
	// errorOffset is the position of a syntax error within an element.
	errorOffset int64
}

func (s *splitter) Read(p []byte) (int, error) {
	if devices.Size(s.read-s.decoder.InputOffset()) > s.MaxPart {
		return 0, errTooLarge
	}
	n, err := s.text.Read(p)
	s.read += int64(n)
	return n, err
}

// readTo reads the next value, and yields the elements of the array under its keys.
func (s *splitter) readTo(keys []string) error {
	token, err := s.decoder.Token()
	switch {
	case err != nil:
		return err
	case len(keys) == 0 && token == json.Delim('['):
		return s.readElements()
	case len(keys) == 0 || token != json.Delim('{'):
		return NotArrayError{typeOf(token)}
	}
	found := false
	for s.decoder.More() && err == nil {
		token, err = s.decoder.Token()
		switch {
		case err != nil:
		case token != keys[0]:
			err = s.skipValue()
		case found:
			err = fmt.Errorf("the key %.64q is there twice", keys[0])
		default:
			found = true
			err = s.readTo(keys[1:])
		}
	}
	if err == nil {
		_, err = s.decoder.Token()
	}
	if err == nil && !found {
		return NotArrayError{"null"}
	}
	return err
}

func typeOf(token json.Token) string {
	switch token.(type) {
	case nil:
		return "null"
	case string:
		return "string"
	case bool:
		return "boolean"
	case json.Number:
		return "number"
	}
	if token == json.Delim('[') {
		return "array"
	}
	return "object"
}

func (s *splitter) readElements() error {
	var element json.RawMessage
	for s.decoder.More() {
		if err := s.decoder.Decode(&element); err != nil {
			return s.locateInElement(err)
		}
		if jsonvalue.IsTooDeep(element, s.Depth-len(s.Items)-1) {
			return jsonvalue.ErrTooDeep
		}
		if !s.yield(element) {
			return errStopped
		}
	}
	_, err := s.decoder.Token()
	return err
}

// locateInElement finds the syntax error in the element that could not be decoded. The decoder knows only its start.
func (s *splitter) locateInElement(err error) error {
	element, _ := io.ReadAll(s.decoder.Buffered())
	if jsonvalue.IsTooDeep(element, s.Depth) {
		return jsonvalue.ErrTooDeep
	}
	again := json.NewDecoder(bytes.NewReader(element)).Decode(new(json.RawMessage))
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](again); ok {
		s.errorOffset = syntaxErr.Offset - 1
	}
	return err
}

func (s *splitter) skipValue() error {
	for depth := 0; depth <= s.Depth; {
		token, err := s.decoder.Token()
		switch token {
		case json.Delim('['), json.Delim('{'):
			depth++
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
	}
	return jsonvalue.ErrTooDeep
}

func (s *splitter) readEnd() error {
	s.decoder.More() // moves the offset past white space
	offset := s.decoder.InputOffset()
	_, err := s.decoder.Token()
	if err == nil {
		s.errorOffset = offset - s.decoder.InputOffset()
		return errTrailing
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// explain adds the position to an error, and what may help.
func (s *splitter) explain(err error, in format.Input) error {
	if err == nil || errors.Is(err, errStopped) {
		return nil
	}
	if errors.As(err, new(*charset.InvalidError)) {
		return err
	}
	if errors.Is(err, jsonvalue.ErrTooDeep) {
		return tooDeep(s.Depth)
	}
	at := charset.PositionAfter(io.LimitReader(in.Text(), s.decoder.InputOffset()+s.errorOffset))
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("%s: the value is larger than the limit of %s, which is the server's --max-body", at, units.FormatSize(s.MaxPart))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the body is not valid JSON: it ends too soon", at)
	case errors.Is(err, errTrailing), errors.As(err, new(*json.SyntaxError)):
		return fmt.Errorf("%s: the body is not valid JSON: %w; correct it, or set by: lines if each line is a value", at, err)
	}
	return err
}
