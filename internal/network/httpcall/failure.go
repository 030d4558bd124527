package httpcall

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// Progress is how much of a request has reached the network.
type Progress struct {
	// Repeated is set if the whole request was written to an earlier connection, and got no response there.
	Repeated bool
	// started and written are about the last connection.
	started, written bool
}

// Send makes a request, and reports how much of it was written.
func Send(transport http.RoundTripper, request *http.Request) (*http.Response, Progress, error) {
	var (
		mu       sync.Mutex
		progress Progress
	)
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) {
			mu.Lock()
			defer mu.Unlock()
			progress = Progress{Repeated: progress.Repeated || progress.written}
		},
		WroteHeaders: func() {
			mu.Lock()
			defer mu.Unlock()
			progress.started = true
		},
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			mu.Lock()
			defer mu.Unlock()
			progress.written = info.Err == nil
		},
	})
	response, err := transport.RoundTrip(request.WithContext(ctx))

	mu.Lock()
	defer mu.Unlock()
	if IsTLSAlert(err) {
		// In TLS 1.3 a client writes its request before it learns that its certificate is refused.
		return nil, Progress{Repeated: progress.Repeated}, err
	}
	return response, progress, err
}

// IsTLSAlert reports whether the other side has refused the TLS connection.
func IsTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// Failure returns the result of a request to host that made this progress and got no response.
// Its reason says "no answer" only if the partner may have received something.
func (p Progress) Failure(host string, err error) devices.Result {
	if !p.started && !p.written && !p.Repeated {
		return devices.Cancel(fmt.Errorf("no connection to %s: %w", host, err))
	}
	cause := fmt.Errorf("no answer from %s: %w", host, err)
	switch {
	case p.written, p.started && p.Repeated:
		return devices.Fail(devices.Unanswered(cause))
	case p.started:
		// The partner cannot act on half a request. It may have closed the connection because of this body's size.
		return devices.Fail(devices.Doubtful(devices.Transient(cause)))
	}
	return devices.Cancel(devices.Unanswered(cause))
}

// StatusFailure returns the result of a response that is not a 2xx: an outage, a refusal or a doubtful failure.
func StatusFailure(response *http.Response, cause error) devices.Result {
	if response.Header.Get("Retry-After") != "" {
		return devices.CancelUntil(cause, RetryAfter(response.Header))
	}
	if IsOutageStatus(response.StatusCode) {
		return devices.Cancel(cause)
	}
	switch response.StatusCode {
	case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
		return devices.Fail(devices.Doubtful(cause))
	}
	switch response.StatusCode / 100 {
	case 4:
		return devices.Fail(devices.Permanent(cause))
	case 5:
		return devices.Fail(devices.Doubtful(devices.Transient(cause)))
	}
	return devices.Fail(devices.Doubtful(cause))
}

// IsOutageStatus reports whether a status is always about the server or the caller, and never about one message.
func IsOutageStatus(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout,
		http.StatusTooEarly, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return true
	}
	return false
}
