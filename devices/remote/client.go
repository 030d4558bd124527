package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	maxAnswer = devices.MB
	// expectContinueAbove is the size above which a request waits for 100
	// Continue. Otherwise a server that refuses it during the upload would close
	// the connection, and its answer would be lost.
	expectContinueAbove = 256 * devices.KB
)

// A client makes requests to one queue of another Sluice.
type client struct {
	url, host, token string
	secrets          *redact.Redactor
	transport        httpcall.Transport
}

func newClient(c Config, transport httpcall.Transport) (*client, error) {
	base, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	channel, queue, _ := strings.Cut(c.To, "/")
	route := base.JoinPath("api/v1/channels", channel, "queues", queue, remotewire.Route)
	return &client{
		url:       route.String(),
		host:      base.Host,
		token:     c.token(),
		secrets:   redact.New(c.token()),
		transport: transport,
	}, nil
}

// Close ends the connections that were kept for reuse.
func (c *client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// A requestError is the failure of a whole request.
type requestError struct {
	// result is the result for a message that was sent alone.
	result devices.Result
	// status is the HTTP status if that is the cause, and otherwise 0.
	status int
}

func (e *requestError) Error() string { return e.result.Reason }

// post makes one request, and returns a result for each entry.
func (c *client) post(ctx context.Context, entries []entry) ([]remotewire.Result, *requestError) {
	var body []byte
	for _, e := range entries {
		body = append(body, e.head...)
		body = append(body, e.Body()...)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, &requestError{result: devices.Cancel(err)}
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/octet-stream"}, "User-Agent": {"sluice"}}
	// A nil header is not sent, but it lets the transport retry on a new
	// connection if a reused one is dead. That is safe, because the receiver
	// drops repeats.
	request.Header["Idempotency-Key"] = nil
	if len(body) > int(expectContinueAbove) {
		request.Header.Set("Expect", "100-continue")
	}
	response, progress, err := httpcall.Send(c.transport, request)
	if err != nil {
		return nil, &requestError{result: progress.Failure(c.host, httpcall.SimplifyError(err))}
	}
	defer response.Body.Close()
	reply, err := httpcall.ReadReply(response, maxAnswer)
	if response.StatusCode != http.StatusOK {
		return nil, c.statusError(response, reply)
	}
	if err != nil {
		cause := fmt.Errorf("the answer from %s is incomplete: %w", c.host, httpcall.SimplifyError(err))
		return nil, &requestError{result: devices.Fail(devices.Unanswered(cause))}
	}
	var answer remotewire.Answer
	err = json.Unmarshal(reply, &answer)
	if err != nil || answer.Results == nil || len(answer.Results) != len(entries) {
		cause := fmt.Errorf("%s did not answer as Sluice does; set url to the address of its console", c.host)
		return nil, &requestError{result: devices.Cancel(cause)}
	}
	return answer.Results, nil
}

func (c *client) statusError(response *http.Response, reply []byte) *requestError {
	var problem struct{ Detail string }
	err := json.Unmarshal(reply, &problem)
	if err != nil || problem.Detail == "" {
		problem.Detail = string(reply)
	}
	text := c.host + " answered " + httpcall.StatusLine(response.StatusCode)
	if detail := httpcall.Excerpt(c.secrets.String(problem.Detail)); detail != "" {
		text += ": " + detail
	}
	return &requestError{httpcall.StatusFailure(response, errors.New(text)), response.StatusCode}
}
