package httpcall

import (
	"log/slog"
	"net/http"

	"github.com/sluice-engine/sluice/internal/network/certs"
)

// A reloadingTransport is replaced as a whole when its certificate files change.
// Otherwise a pooled connection would keep using the old certificate for as long as it is busy.
type reloadingTransport struct {
	current *certs.Watched[Transport]
}

// NewReloadingTransport is [NewTransport] for a long-lived caller: it reloads the files that c names when they change.
func NewReloadingTransport(c TLS, log *slog.Logger) (Transport, error) {
	var previous Transport
	current, err := certs.Watch(log, func() (Transport, error) {
		next, err := NewTransport(c)
		if err != nil {
			return nil, err
		}
		if previous != nil {
			previous.CloseIdleConnections()
		}
		previous = next
		return next, nil
	}, c.CAFile, c.CertFile, c.KeyFile)
	if err != nil {
		return nil, err
	}
	return reloadingTransport{current}, nil
}

func (r reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.current.Get().RoundTrip(request)
}

func (r reloadingTransport) CloseIdleConnections() { r.current.Get().CloseIdleConnections() }
