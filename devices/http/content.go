package http

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// content returns the bytes to send, and sets the header's Content-Type.
func (s *sender) content(ctx context.Context, m *devices.Message, header http.Header) ([]byte, error) {
	if s.isLookup() {
		return nil, nil
	}
	content, err := s.bodyOf(ctx, m)
	if err != nil {
		return nil, err
	}
	labelled := formats.CharsetOfContentType(header.Get("Content-Type"))
	body, name, err := s.encode(content, labelled)
	if err != nil {
		return nil, devices.Permanent(fmt.Errorf("charset: %w", err))
	}
	_, hasType := header["Content-Type"]
	switch {
	case !hasType:
		header.Set("Content-Type", contentType(body, name))
	case labelled == "" && name != "" && header.Get("Content-Type") != "":
		header.Set("Content-Type", header.Get("Content-Type")+"; charset="+strings.ToLower(name))
	}
	return body, nil
}

// bodyOf returns m, or a message with the result of the setting body.
func (s *sender) bodyOf(ctx context.Context, m *devices.Message) (*devices.Message, error) {
	if s.Body == nil {
		return m, nil
	}
	value, ok, err := s.Body.Value(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	if !ok {
		return nil, devices.Permanent(errors.New(`body: jq gave null or nothing; for an empty body, give ""`))
	}
	result := new(devices.Message)
	formats.SetText(result, []byte(value.Data))
	return result, nil
}

// encode converts a body to the charset of the setting, or to the one that the channel's Content-Type or the body names.
// It also returns the charset's name, if the partner could not tell it from the bytes.
func (s *sender) encode(m *devices.Message, labelled string) (body []byte, name string, err error) {
	declared := formats.MisdeclaredAs(m.Body(), m.Charset())
	if s.Charset == "" && declared == "" && !needsConversion(m, labelled) {
		if _, isMarked := charset.OfMark(m.Body()); isMarked {
			return m.Body(), "", nil
		}
		return m.Body(), m.Charset(), nil
	}
	to, err := charset.Lookup(cmp.Or(s.Charset, labelled, declared))
	if err != nil {
		return nil, "", err
	}
	if other, _ := charset.Lookup(labelled); labelled != "" && other.String() != to.String() {
		return nil, "", fmt.Errorf("it is %s, but the header Content-Type says %.40q; remove one of the two", to, labelled)
	}
	body, err = formats.Convert(m.Body(), m.Charset(), to)
	return body, to.String(), err
}

// needsConversion reports whether a body is text in another charset than the one that its label names.
// A body that is not text in its own charset is trusted to be what the label says.
func needsConversion(m *devices.Message, labelled string) bool {
	if labelled == "" {
		return false
	}
	to, labelErr := charset.Lookup(labelled)
	from, _ := formats.CharsetOf(m.Body(), m.Charset())
	if labelErr != nil || from.String() == to.String() {
		return false
	}
	_, err := from.Decode(m.Body())
	return err == nil
}

// contentType returns the default Content-Type of a body.
func contentType(body []byte, stated string) string {
	in, err := formats.CharsetOf(body, stated)
	var text []byte
	if err == nil {
		text, err = in.Decode(body)
	}
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return "application/octet-stream"
	}
	mediaType := formats.MediaType(text)
	_, isMarked := charset.OfMark(body)
	switch {
	case mediaType == "application/json" && in.IsUTF8():
		return mediaType
	case isMarked && !in.IsUTF8():
		return mediaType + "; charset=utf-16" // the names with a byte order allow no mark
	}
	return mediaType + "; charset=" + strings.ToLower(in.String())
}
