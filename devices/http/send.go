package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

// A sender is an http-send device.
type sender struct {
	SendConfig
	headerNames []string
	// segments are the segments of the URL's path, with "x" for each placeholder.
	segments  []string
	maxBody   devices.Size
	redact    func(string) string
	transport httpcall.Transport
	// staticCredential authenticates each request, unless tokens is set.
	staticCredential *credential
	tokens           *tokenSource
}

func newSender(c SendConfig, env devices.Env, transport httpcall.Transport) (*sender, error) {
	u, err := sampleURL(c.URL)
	if err != nil {
		return nil, err
	}
	return &sender{
		SendConfig:       c,
		headerNames:      slices.Sorted(maps.Keys(c.Headers)),
		segments:         pathSegments(u),
		maxBody:          env.MaxBody,
		redact:           env.Redact,
		transport:        transport,
		staticCredential: newStaticCredential(c.Auth, u.User),
	}, nil
}

func openSender(c SendConfig, env devices.Env) (devices.Processor, error) {
	return connectSender(c, env)
}

// connectSender returns a sender that uses the network.
func connectSender(c SendConfig, env devices.Env) (*sender, error) {
	transport, err := httpcall.NewReloadingTransport(c.TLS, env.Log)
	if err != nil {
		return nil, err
	}
	s, err := newSender(c, env, transport)
	if err != nil {
		return nil, err
	}
	if c.Auth != nil && c.Auth.OAuth2 != nil {
		s.tokens, err = newTokenSource(*c.Auth.OAuth2, c.TLS, transport)
		if err != nil {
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
	// The setting "into" says where to store the reply. Check before the send that
	// this is possible.
	if err := s.Into.Check(m); err != nil {
		return devices.Fail(devices.Permanent(fmt.Errorf("into: %w", err)))
	}
	request, body, err := s.request(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}

	r, failure := s.sendWithAuth(request)
	exchange := devices.Exchange{
		Protocol: devices.HTTP,
		Request:  s.Method + " " + request.URL.String(),
		NoBody:   s.Method == http.MethodGet || s.Method == http.MethodHead,
	}
	if s.Body != nil || (!s.isLookup() && !bytes.Equal(body, m.Body())) {
		exchange.Body = body
	}
	if r == nil {
		m.Record(exchange)
		return failure
	}
	exchange.Code = int64(r.StatusCode)
	exchange.Status = httpcall.StatusLine(r.StatusCode)
	exchange.Reply = r.redactedPrefix()
	if !s.ReadsReplyBody(r.StatusCode) {
		exchange.Reply = r.redactedText() // a replay does not need its bytes
	}
	exchange.ReplyHeaders = s.recordedHeaders(r)
	exchange.Cut = r.readErr != nil || len(r.body) > int(maxReply)
	m.Record(exchange)
	return s.resultOf(ctx, r, m)
}

// sendWithAuth returns the partner's reply. If there is none, it returns nil
// and the message's result. If the partner refuses an OAuth2 token, it sends
// once more with a new one.
func (s *sender) sendWithAuth(request *http.Request) (*reply, devices.Result) {
	if s.tokens == nil {
		return s.send(request, s.staticCredential)
	}
	var refused *credential
	for {
		token, retryAt, err := s.tokens.get(request.Context(), refused)
		if err != nil {
			return nil, devices.CancelUntil(err, retryAt)
		}
		r, result := s.send(request, token)
		if r == nil || r.StatusCode != http.StatusUnauthorized || refused != nil {
			return r, result
		}
		refused = token
	}
}

// send sends a copy of the request.
func (s *sender) send(request *http.Request, auth *credential) (*reply, devices.Result) {
	request = request.Clone(request.Context())
	request.Body, _ = request.GetBody() // it reads from memory
	if _, set := request.Header["Authorization"]; !set && auth.header != "" {
		request.Header.Set("Authorization", auth.header)
	}
	s.restoreHeaderCase(request.Header)
	response, sendState, err := httpcall.Send(s.transport, request)
	if err != nil {
		cause := auth.secrets.String(httpcall.SimplifyError(err).Error())
		return nil, sendState.Failure(request.URL.Host, errors.New(cause))
	}
	r := s.read(request.Context(), response)
	r.credential = auth
	r.resentAfterNoAnswer = sendState.Repeated
	return r, devices.Result{}
}

// Close ends the connections that were kept for reuse.
func (s *sender) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}
