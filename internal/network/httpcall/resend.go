package httpcall

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
)

// A resendOnceTransport is a [Transport] that sends a request at most twice.
//
// When a pooled connection fails, net/http sends an idempotent request again on the next pooled one,
// and so on through all of them. This transport prevents that, and sends once more on a new connection.
type resendOnceTransport struct {
	pooled, single *http.Transport
}

var errConnectionLost = errors.New("the connection was lost")

// sentKey is the context key of an *atomic.Bool, which is set once the request's headers are written.
type sentKey struct{}

func newResendOnceTransport(pooled *http.Transport) resendOnceTransport {
	pooled.Proxy = proxyUnlessSent
	single := pooled.Clone()
	single.DisableKeepAlives = true
	return resendOnceTransport{pooled, single}
}

// proxyUnlessSent fails a request that was sent already. Proxy is the only hook
// that net/http calls before each of its attempts and that can return an error.
func proxyUnlessSent(request *http.Request) (*url.URL, error) {
	sent, _ := request.Context().Value(sentKey{}).(*atomic.Bool)
	if sent != nil && sent.Load() {
		return nil, errConnectionLost
	}
	return http.ProxyFromEnvironment(request)
}

func (n resendOnceTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.pooled.RoundTrip(sendOnce(request))
	if !errors.Is(err, errConnectionLost) {
		return response, err
	}
	again := sendOnce(request)
	if request.GetBody != nil {
		again.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
	return n.single.RoundTrip(again)
}

// sendOnce returns a copy of the request that net/http cannot repeat.
func sendOnce(request *http.Request) *http.Request {
	sent := new(atomic.Bool)
	ctx := context.WithValue(request.Context(), sentKey{}, sent)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	return request.WithContext(ctx)
}

func (n resendOnceTransport) CloseIdleConnections() {
	n.pooled.CloseIdleConnections()
	n.single.CloseIdleConnections()
}
