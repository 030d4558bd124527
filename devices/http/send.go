package http

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/units"
)

type sender struct {
	SendConfig
	headerNames []string
	// segments are those of the URL's path, with a letter for each placeholder.
	segments  []string
	maxBody   devices.Size
	transport httpcall.Transport
	// fixed signs each request in, unless tokens is set.
	fixed  *credential
	tokens *tokens
}

func newSender(c SendConfig, env devices.Env, transport httpcall.Transport) (*sender, error) {
	u, err := sampleURL(c.URL)
	if err != nil {
		return nil, err
	}
	return &sender{
		SendConfig: c, headerNames: slices.Sorted(maps.Keys(c.Headers)), segments: pathSegments(u), maxBody: env.MaxBody,
		transport: transport, fixed: fixedCredential(c.Auth, u.User),
	}, nil
}

func openSender(c SendConfig, env devices.Env) (devices.Processor, error) {
	transport, err := httpcall.NewReloadingTransport(c.TLS, env.Log)
	if err != nil {
		return nil, err
	}
	s, err := newSender(c, env, transport)
	if err != nil {
		return nil, err
	}
	if c.Auth != nil && c.Auth.OAuth2 != nil {
		if s.tokens, err = newTokens(*c.Auth.OAuth2, transport); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	result := s.deliver(ctx, m)
	result.ReadOnly = s.isLookup()
	return result
}

func (c SendConfig) isLookup() bool { return c.Method == http.MethodGet || c.Method == http.MethodHead }

func (s *sender) deliver(ctx context.Context, m *devices.Message) devices.Result {
	request, err := s.request(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	if s.tokens == nil {
		result, _ := s.send(request, s.fixed, m)
		return result
	}
	var refused *credential
	for {
		token, retryAt, err := s.tokens.get(ctx, refused)
		if err != nil {
			return devices.CancelUntil(err, retryAt)
		}
		result, status := s.send(request, token, m)
		if status != http.StatusUnauthorized || refused != nil {
			return result
		}
		refused = token
	}
}

// send sends a copy of the request, and returns the outcome and the status, which is 0 if none came.
func (s *sender) send(request *http.Request, as *credential, m *devices.Message) (devices.Result, int) {
	request = request.Clone(request.Context())
	request.Body, _ = request.GetBody() // it reads from memory
	if _, set := request.Header["Authorization"]; !set && as.header != "" {
		request.Header.Set("Authorization", as.header)
	}
	host, exchange := request.URL.Host, devices.Exchange{Request: s.Method + " " + request.URL.String()}
	response, progress, err := httpcall.Send(s.transport, request)
	if err != nil {
		m.Record(exchange)
		return progress.Failure(fmt.Errorf("no answer from %s: %s", host, as.secrets.String(httpcall.Plainly(err).Error()))), 0
	}
	defer response.Body.Close()

	status := response.StatusCode
	passes := s.PassReply && status/100 == 2
	var reply []byte
	if passes {
		reply, err = budget.ReadAll(request.Context(), response.Body, s.maxBody)
	} else {
		reply, err = httpcall.ReadReply(response, maxReply)
	}
	exchange.Status, exchange.Reply = httpcall.StatusLine(status), as.secrets.Bytes(bytes.Clone(reply[:min(len(reply), int(maxReply))]))
	m.Record(exchange)
	switch {
	case !passes:
		if err != nil {
			// The status alone decides the outcome.
			m.Log(slog.LevelWarn, "the reply broke off: "+err.Error())
		}
		return judge(m, host, response, progress, as.secrets, exchange.Reply), status
	case err != nil:
		return devices.Fail(devices.Unanswered(fmt.Errorf("the reply from %s broke off: %w", host, httpcall.Plainly(err)))), status
	case devices.Size(len(reply)) > s.maxBody:
		return devices.Fail(devices.Permanent(fmt.Errorf("%s took the request, but its reply is over the limit of %s for a body",
			host, units.FormatSize(s.maxBody)))), status
	}
	m.SetBody(reply)
	if !bytes.Equal(as.derived.Bytes(reply), reply) {
		m.Restricted = true
	}
	m.SetMeta("http_status", devices.Number(strconv.Itoa(status)))
	return devices.Pass(), status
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
	if err == nil {
		err = checkPath(u, s.segments)
	}
	if err != nil {
		return nil, devices.Permanent(fmt.Errorf("url: %w", err))
	}
	var body []byte
	hasBody := !s.isLookup()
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
		// This also lets the transport send once more when a kept connection proves dead.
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
	// The transport would refuse these too, but its errors all count as outages.
	for name, values := range header {
		if !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, devices.Permanent(fmt.Errorf("header %s: its value holds a line break or a control character", name))
		}
	}
	return header, nil
}

// addTrace leaves a traceparent that the channel sets as it is, and takes an empty one to mean none.
func addTrace(header http.Header, m *devices.Message) {
	const parent, state = "Traceparent", "Tracestate"
	if header[parent] == nil {
		trace := m.Trace()
		if header[parent] = []string{trace.Parent}; header[state] == nil && trace.State != "" {
			header[state] = []string{trace.State}
		}
	}
	if header[parent][0] == "" {
		delete(header, parent)
	}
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
