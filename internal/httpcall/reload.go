package httpcall

import (
	"log/slog"
	"net/http"

	"github.com/sluice-engine/sluice/internal/certs"
)

// A reloading transport is replaced as a whole when its certificate files change.
// A kept connection would otherwise go on with the old certificate for as long as it is busy.
type reloading struct {
	current *certs.Watched[Transport]
}

// NewReloadingTransport is [NewTransport] for a long-lived caller: it follows changes to the files that c names.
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
	return reloading{current}, nil
}

func (r reloading) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.current.Get().RoundTrip(request)
}

func (r reloading) CloseIdleConnections() { r.current.Get().CloseIdleConnections() }
