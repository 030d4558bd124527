package httpcall

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A Transport carries requests: the result of [NewTransport], or a [StandIn].
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// StandIn is the transport of a rehearsal, which connects to nothing.
type StandIn devices.Outside

// RoundTrip answers 200 unless the stand-in says otherwise. A refusal is a 400 with its text as the body.
func (outside StandIn) RoundTrip(request *http.Request) (*http.Response, error) {
	s := devices.Sending{Target: request.Method + " " + request.URL.String(), Headers: map[string]string{}}
	for name, values := range request.Header {
		s.Headers[name] = strings.Join(values, ", ")
	}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if s.Body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	answer := outside(request.Context(), s)
	status := cmp.Or(answer.Status, http.StatusOK)
	body := answer.Body
	if answer.Outage != "" {
		return nil, errors.New(answer.Outage)
	}
	if answer.Refusal != "" {
		status = cmp.Or(answer.Status, http.StatusBadRequest)
		body = []byte(answer.Refusal)
	}
	if request.Method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified {
		body = nil
	}
	response := &http.Response{
		StatusCode: status,
		Status:     StatusLine(status),
		Header:     http.Header{},
		Body:       io.NopCloser(bytes.NewReader(body)),
		Request:    request,
	}
	for name, value := range answer.Headers {
		response.Header.Set(name, value)
	}
	return response, nil
}

// CloseIdleConnections does nothing, because there are no connections.
func (StandIn) CloseIdleConnections() {}
