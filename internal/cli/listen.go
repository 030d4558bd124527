package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/internal/network/connlimit"
)

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what is using it, or choose another with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w; give --listen as HOST:PORT", address, errors.Unwrap(err))
	}
	return listener, nil
}

// A secureListener speaks TLS.
type secureListener struct{ net.Listener }

// baseURL is where a browser on this machine finds the listener.
func baseURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if _, secure := listener.(secureListener); secure {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// serveHTTP answers requests until stop is called. Their contexts end with ctx, or at the stop.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) (stop func()) {
	return serveCapped(ctx, listener, handler, math.MaxInt, log)
}

// serveCapped is [serveHTTP] with a cap on connections.
func serveCapped(ctx context.Context, listener net.Listener, handler http.Handler, connections int, log *slog.Logger) (stop func()) {
	requests, endRequests := context.WithCancel(ctx)
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	listener = connlimit.Limit(server, listener, connections)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the listener has failed", "address", listener.Addr(), "error", err)
		}
	})
	return func() {
		shutdownCtx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(shutdownCtx) // Close ends whatever is left
		endRequests()
		_ = server.Close()
		serving.Wait()
	}
}
