package http

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/certs"
	"github.com/sluice-engine/sluice/internal/connlimit"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	// headerTimeout is how long a caller may take over its TLS handshake, and over a request's headers.
	headerTimeout = 10 * time.Second
	idleTimeout   = time.Minute
	maxHeaders    = 64 * devices.KB
)

// ports is where http-listen devices meet to share addresses.
type ports struct {
	// mu also guards each port, and each listener's run.
	mu        sync.Mutex
	byAddress map[string]*port
}

// A port is one address, with the devices that are open on it. It is bound while any of them runs.
type port struct {
	address   string
	listeners []*listener
	binding   *binding
	// certificate is that of the listener that joined last, so that a reload can change it while the port stays bound.
	certificate atomic.Pointer[tls.Config]
}

// A binding is the server on a port.
type binding struct {
	server *http.Server
	socket *connlimit.Listener
	users  int
	// ended is closed when the server accepts no more, with err as the cause.
	ended chan struct{}
	err   error
}

func (ps *ports) open(c ListenConfig, env devices.Env) (devices.Source, error) {
	address, err := canonicalAddress(c.Listen)
	if err != nil {
		return nil, err
	}
	c.MaxBody = min(c.MaxBody, env.MaxBody)
	l := &listener{ListenConfig: c, env: env, ports: ps, slots: make(chan struct{}, c.MaxConcurrent), token: redact.New(trimmed(c.Token))}
	l.verifier, err = c.Signature.verifier()
	if err != nil {
		return nil, err
	}
	if c.TLS.CertFile != "" {
		l.certificate, err = certs.Server(env.Log, c.TLS.CertFile, c.TLS.KeyFile)
		if err != nil {
			return nil, err
		}
	}

	ps.mu.Lock()
	defer ps.mu.Unlock()
	if l.port = ps.byAddress[address]; l.port == nil {
		l.port = &port{address: address}
		ps.byAddress[address] = l.port
	}
	// The loader has checked it against its peers, so one that it clashes with is being replaced by a reload.
	l.port.listeners = append(l.port.listeners, l)
	return l, nil
}

// Close gives up the listener's path.
func (l *listener) Close() error {
	l.ports.mu.Lock()
	defer l.ports.mu.Unlock()
	l.port.listeners = slices.DeleteFunc(l.port.listeners, func(other *listener) bool { return other == l })
	return nil
}

// join sends the listener's requests to a run, and binds its port if no other has.
func (ps *ports) join(l *listener, r *run) (*binding, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if l.port.certificate.Store(l.certificate); l.port.binding == nil {
		b, err := ps.bind(l)
		if err != nil {
			return nil, err
		}
		l.port.binding = b
	}
	l.run = r
	l.port.binding.users++
	l.port.limitConnections()
	return l.port.binding, nil
}

func (ps *ports) bind(l *listener) (*binding, error) {
	p := l.port
	socket, err := net.Listen("tcp", p.address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what is using it, or choose another in listen", p.address)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", p.address, errors.Unwrap(err))
	}
	socket = securing{socket, p}
	b := &binding{ended: make(chan struct{}), server: &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { ps.route(p, w, r) }),
		ReadTimeout: headerTimeout, WriteTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: int(maxHeaders),
		// Strangers' broken handshakes must not fill the log.
		ErrorLog: slog.NewLogLogger(l.env.Log.Handler(), slog.LevelDebug),
	}}
	b.socket = connlimit.Limit(b.server, socket, l.MaxConnections)
	go func() {
		defer close(b.ended)
		b.err = b.server.Serve(b.socket)
	}()
	return b, nil
}

// securing gives each new connection the port's present certificate, if it has one.
type securing struct {
	net.Listener
	port *port
}

func (s securing) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if certificate := s.port.certificate.Load(); err == nil && certificate != nil {
		return tls.Server(conn, certificate), nil
	}
	return conn, err
}

// leave turns the listener's new requests away, and waits for those in hand. The last to leave frees the port.
func (ps *ports) leave(l *listener) {
	ps.mu.Lock()
	r := l.run
	l.run = nil
	ps.mu.Unlock()
	r.requests.Wait()

	ps.mu.Lock()
	defer ps.mu.Unlock()
	b := l.port.binding
	if b.users--; b.users == 0 {
		_ = b.server.Close() // every request that was taken has had its answer
		<-b.ended
		l.port.binding = nil
	} else {
		l.port.limitConnections()
	}
}

// limitConnections gives a bound port the highest cap of the listeners that run on it, if any does.
func (p *port) limitConnections() {
	most := 0
	for _, l := range p.listeners {
		if l.run != nil {
			most = max(most, l.MaxConnections)
		}
	}
	if most > 0 {
		p.binding.socket.SetLimit(most)
	}
}

func (ps *ports) route(p *port, w http.ResponseWriter, r *http.Request) {
	l, run := ps.find(p, r.URL.Path)
	switch {
	case l == nil:
		refuse(http.StatusNotFound, "nothing listens at this path").write(w)
	case run == nil:
		// A caller would not come back after a 404.
		refuse(http.StatusServiceUnavailable, "the channel is starting or stopping").write(w)
	case l.certificate != nil && r.TLS == nil:
		defer run.requests.Done()
		w.Header().Set("Connection", "close")
		refuse(http.StatusBadRequest, "this address takes HTTPS now").write(w)
	default:
		defer run.requests.Done()
		l.serve(run, w, r)
	}
}

// find returns the listener at a path and, if it is running, its run with one more request counted.
func (ps *ports) find(p *port, path string) (found *listener, _ *run) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, l := range p.listeners {
		if l.Path != path {
			continue
		}
		if found = l; l.run != nil {
			l.run.requests.Add(1)
			return l, l.run
		}
	}
	return found, nil
}
