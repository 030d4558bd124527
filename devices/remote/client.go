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
	"github.com/sluice-engine/sluice/devices/remote/wire"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	maxAnswer = devices.MB
	// askFirstAbove is the size past which a request waits for a go-ahead. A server
	// that refuses it midway would otherwise cut the connection, and its answer would be lost.
	askFirstAbove = 256 * devices.KB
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
	route := base.JoinPath("api/v1/channels", channel, "queues", queue, wire.Route)
	return &client{route.String(), base.Host, c.token(), redact.New(c.token()), transport}, nil
}

// Close ends the connections that were kept for reuse.
func (c *client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// A requestError is the failure of a whole request.
type requestError struct {
	// result is what it means for a message that was sent alone.
	result devices.Result
	// status is 0 unless it is the cause.
	status int
}

func (e *requestError) Error() string { return e.result.Reason }

// post makes one request, and returns a result for each entry.
func (c *client) post(ctx context.Context, entries []entry) ([]wire.Result, *requestError) {
	var body []byte
	for _, e := range entries {
		body = append(append(body, e.head...), e.Body()...)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, &requestError{result: devices.Cancel(err)}
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/octet-stream"}, "User-Agent": {"sluice"}}
	// The receiver drops repeats. This header is not sent, and lets the transport replace a dead connection.
	request.Header["Idempotency-Key"] = nil
	if len(body) > int(askFirstAbove) {
		request.Header.Set("Expect", "100-continue")
	}
	response, progress, err := httpcall.Send(c.transport, request)
	if err != nil {
		return nil, &requestError{result: progress.Failure(fmt.Errorf("no answer from %s: %w", c.host, httpcall.Plainly(err)))}
	}
	defer response.Body.Close()
	reply, err := httpcall.ReadReply(response, maxAnswer)
	var answer wire.Answer
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, c.statusError(response, reply)
	case err != nil:
		cause := fmt.Errorf("the answer from %s broke off: %w", c.host, httpcall.Plainly(err))
		return nil, &requestError{result: devices.Fail(devices.Unanswered(cause))}
	case json.Unmarshal(reply, &answer) != nil || answer.Results == nil || len(answer.Results) != len(entries):
		cause := fmt.Errorf("%s did not answer as Sluice does; set url to the address of its console", c.host)
		return nil, &requestError{result: devices.Cancel(cause)}
	}
	return answer.Results, nil
}

func (c *client) statusError(response *http.Response, reply []byte) *requestError {
	var problem struct{ Detail string }
	if json.Unmarshal(reply, &problem) != nil || problem.Detail == "" {
		problem.Detail = string(reply)
	}
	text := c.host + " answered " + httpcall.StatusLine(response.StatusCode)
	if detail := httpcall.Excerpt(c.secrets.String(problem.Detail)); detail != "" {
		text += ": " + detail
	}
	return &requestError{httpcall.StatusFailure(response, errors.New(text)), response.StatusCode}
}
