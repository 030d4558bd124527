package http

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/httpcall"
)

type sender struct {
	SendConfig
	headerNames []string
	// segments are those of the URL's path, with a letter for each placeholder.
	segments  []string
	maxBody   devices.Size
	redact    func(string) string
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
		redact: env.Redact, transport: transport, fixed: fixedCredential(c.Auth, u.User),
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
		if s.tokens, err = newTokens(*c.Auth.OAuth2, c.TLS, transport); err != nil {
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
	if err := s.Into.Check(m); err != nil {
		return devices.Fail(devices.Permanent(fmt.Errorf("into: %w", err)))
	}
	body, err := s.body(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	request, err := s.request(ctx, m, body)
	if err != nil {
		return devices.Fail(err)
	}

	r, failed := s.signInAndSend(request)
	exchange := devices.Exchange{Request: s.Method + " " + request.URL.String()}
	if s.Body != nil {
		exchange.Body = body
	}
	if r == nil {
		m.Record(exchange)
		return failed
	}
	exchange.Status, exchange.Reply, exchange.ReplyHeaders = httpcall.StatusLine(r.StatusCode), r.start(), s.recordedHeaders(r)
	exchange.Cut = r.fault != nil || len(r.body) > int(maxReply)
	m.Record(exchange)
	return s.judge(ctx, r, m)
}

// signInAndSend returns the partner's reply, or nil and the outcome of having none.
// When the partner refuses an OAuth2 token, it sends once more with a new one.
func (s *sender) signInAndSend(request *http.Request) (*reply, devices.Result) {
	if s.tokens == nil {
		return s.send(request, s.fixed)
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
func (s *sender) send(request *http.Request, signIn *credential) (*reply, devices.Result) {
	request = request.Clone(request.Context())
	request.Body, _ = request.GetBody() // it reads from memory
	if _, set := request.Header["Authorization"]; !set && signIn.header != "" {
		request.Header.Set("Authorization", signIn.header)
	}
	s.respell(request.Header)
	response, progress, err := httpcall.Send(s.transport, request)
	if err != nil {
		return nil, progress.Failure(fmt.Errorf("no answer from %s: %s", request.URL.Host, signIn.secrets.String(httpcall.Plainly(err).Error())))
	}
	r := s.read(request.Context(), response)
	r.signIn, r.repeated = signIn, progress.Repeated
	return r, devices.Result{}
}

// Close ends the connections that were kept for reuse.
func (s *sender) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}
