package http

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
)

// request returns the request for a message, and its body.
func (s *sender) request(ctx context.Context, m *devices.Message) (*http.Request, []byte, error) {
	u, err := s.url(ctx, m)
	if err != nil {
		return nil, nil, fmt.Errorf("url: %w", err)
	}
	header, err := s.header(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	body, err := s.content(ctx, m, header)
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, s.Method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, nil, devices.Permanent(err)
	}
	request.Header = header
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return request, body, nil
}

func (s *sender) url(ctx context.Context, m *devices.Message) (*url.URL, error) {
	text, err := s.URL.Render(ctx, m, escapeInURL)
	if err != nil {
		return nil, err
	}
	u, err := parseURL(withoutUser(text))
	if err == nil {
		err = checkPath(u, s.segments)
	}
	return u, devices.Permanent(err)
}

func (s *sender) header(ctx context.Context, m *devices.Message) (http.Header, error) {
	header := http.Header{"User-Agent": {"sluice"}}
	if m.IdempotencyKey != "" {
		// This header also lets the transport send once more if a reused connection
		// is dead.
		header.Set("Idempotency-Key", m.IdempotencyKey)
	}
	for _, name := range s.headerNames {
		value, err := s.Headers[name].Render(ctx, m, nil)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
		header.Set(name, value)
	}
	addTrace(header, m)
	// The transport would refuse these values too, but all its errors count as
	// outages.
	for name, values := range header {
		if !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, devices.Permanent(fmt.Errorf("header %s: its value contains a line break or a control character", name))
		}
	}
	return header, nil
}

// addTrace adds the message's trace headers. It keeps a traceparent that the
// channel sets. If the channel sets an empty one, none is sent.
func addTrace(header http.Header, m *devices.Message) {
	const parent, state = "Traceparent", "Tracestate"
	if header[parent] == nil {
		trace := m.Trace()
		header[parent] = []string{trace.Parent}
		if header[state] == nil && trace.State != "" {
			header[state] = []string{trace.State}
		}
	}
	if header[parent][0] == "" {
		delete(header, parent)
	}
}

// transportHeaders are the headers that net/http reads by their canonical
// names.
var transportHeaders = []string{"Accept-Encoding", "Expect", "Host", "Idempotency-Key", "Range", "User-Agent", "X-Idempotency-Key"}

// restoreHeaderCase spells the channel's headers as in the channel file,
// because some servers are case-sensitive.
func (s *sender) restoreHeaderCase(header http.Header) {
	for _, name := range s.headerNames {
		canonical := http.CanonicalHeaderKey(name)
		values, set := header[canonical]
		if set && !slices.Contains(transportHeaders, canonical) {
			delete(header, canonical)
			header[name] = values
		}
	}
}
