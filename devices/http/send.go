package http

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// idleConnections lets every lane of a wide queue keep its connection.
const idleConnections = 256

type sender struct {
	SendConfig
	headerNames []string
	// basicAuth is the Authorization header that the URL's user stands for, if it has one.
	basicAuth string
	// password hides the URL's, should the partner repeat it.
	password *redact.Redactor
	// transport is used without a client, so no redirect is ever followed and
	// no error quotes the URL.
	transport *http.Transport
}

func openSender(c SendConfig, _ devices.Env) (devices.Processor, error) {
	u, err := sampleURL(c.URL)
	if err != nil {
		return nil, err
	}
	s := &sender{
		SendConfig:  c,
		headerNames: slices.Sorted(maps.Keys(c.Headers)),
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment,
			// A dial outlives the request that began it, so it needs limits of its own.
			DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout:    30 * time.Second,
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			MaxIdleConnsPerHost:    idleConnections,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
		},
	}
	if u.User != nil {
		password, _ := u.User.Password()
		token := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		s.basicAuth, s.password = "Basic "+token, redact.New(password, token)
	}
	return s, nil
}

func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	request, err := s.request(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	exchange := devices.Exchange{Request: s.Method + " " + request.URL.String()}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		// With no answer, nothing says that the message is at fault.
		m.Record(exchange)
		return devices.Cancel(fmt.Errorf("no answer from %s: %w", request.URL.Host, plainly(err)))
	}
	defer response.Body.Close()
	exchange.Status, exchange.Reply = statusLine(response.StatusCode), s.password.Bytes(readReply(m, response))
	m.Record(exchange)
	return judge(request.URL.Host, response.StatusCode, s.password.String(response.Header.Get("Location")), exchange.Reply)
}

// plainly leaves out the local port, which would make one outage look new at every try.
func plainly(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("timed out")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		return op.Err
	}
	return err
}

// Close ends the connections that were kept for reuse.
func (s *sender) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

func (s *sender) request(ctx context.Context, m *devices.Message) (*http.Request, error) {
	text, err := s.URL.Render(ctx, m, escapeInURL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	u, err := parseURL(withoutUser(text))
	if err != nil {
		return nil, devices.Permanent(fmt.Errorf("url: %w", err))
	}
	var body []byte
	hasBody := s.Method != http.MethodGet && s.Method != http.MethodHead
	if hasBody {
		body = m.Body()
	}
	request, err := http.NewRequestWithContext(ctx, s.Method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, devices.Permanent(err)
	}
	if request.Header, err = s.header(ctx, m); err != nil {
		return nil, err
	}
	if _, set := request.Header["Content-Type"]; hasBody && !set {
		request.Header.Set("Content-Type", contentType(body))
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return request, nil
}

func (s *sender) header(ctx context.Context, m *devices.Message) (http.Header, error) {
	header := http.Header{"User-Agent": {"sluice"}}
	if m.IdempotencyKey != "" {
		// This also lets net/http send again by itself when a kept connection proves dead.
		header.Set("Idempotency-Key", m.IdempotencyKey)
	}
	if s.basicAuth != "" {
		header.Set("Authorization", s.basicAuth)
	}
	for _, name := range s.headerNames {
		value, err := s.Headers[name].Render(ctx, m, nil)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
		header.Set(name, value)
	}
	// The transport would refuse these too, but its errors all count as outages.
	for name, values := range header {
		if !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, devices.Permanent(fmt.Errorf("header %s: its value holds a line break or a control character", name))
		}
	}
	return header, nil
}

func contentType(body []byte) string {
	switch {
	case !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0:
		return "application/octet-stream"
	case json.Valid(body):
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}
