package http

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/connlimit"
	"github.com/sluice-engine/sluice/internal/network/listen"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	// headerTimeout limits a caller's TLS handshake, and the reading of a
	// request's headers.
	headerTimeout = 10 * time.Second
	idleTimeout   = time.Minute
	maxHeaders    = 64 * devices.KB
)

// ports is the registry through which http-listen devices share addresses.
type ports struct {
	// mu also guards each port, and each listener's run.
	mu        sync.Mutex
	byAddress map[string]*port
}

// A port is one address, with the devices that are open on it. It is bound
// while at least one of them runs.
type port struct {
	address   string
	listeners []*listener
	binding   *binding
	// certificate is that of the listener that joined last. A reload can
	// therefore change it while the port stays bound.
	certificate atomic.Pointer[tls.Config]
}

// A binding is the server on a port.
type binding struct {
	server *http.Server
	socket *connlimit.Listener
	users  int
	// ended is closed when the server stops accepting connections. err is then
	// the cause.
	ended chan struct{}
	err   error
}

func (ps *ports) open(c ListenConfig, env devices.Env) (devices.Source, error) {
	address, err := listen.Canonical(c.Listen)
	if err != nil {
		return nil, err
	}
	c.MaxBody = min(c.MaxBody, env.MaxBody)
	l := &listener{
		ListenConfig: c,
		env:          env,
		ports:        ps,
		slots:        make(chan struct{}, c.MaxConcurrent),
		token:        redact.New(trimmed(c.Token)),
	}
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
	l.port = ps.byAddress[address]
	if l.port == nil {
		l.port = &port{address: address}
		ps.byAddress[address] = l.port
	}
	// The loader has checked for clashes. If another listener has the same path,
	// a reload is replacing it.
	l.port.listeners = append(l.port.listeners, l)
	return l, nil
}

// Close removes the listener from its port.
func (l *listener) Close() error {
	l.ports.mu.Lock()
	defer l.ports.mu.Unlock()
	l.port.listeners = slices.DeleteFunc(l.port.listeners, func(other *listener) bool { return other == l })
	return nil
}

// join starts to route the listener's requests to a run. It binds the port if
// no other listener has.
func (ps *ports) join(l *listener, r *run) (*binding, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	l.port.certificate.Store(l.certificate)
	if l.port.binding == nil {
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
	socket, err := listen.Bind(p.address)
	if err != nil {
		return nil, err
	}
	socket = tlsListener{socket, p}
	b := &binding{ended: make(chan struct{}), server: &http.Server{
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { ps.route(p, w, r) }),
		ReadTimeout:    headerTimeout,
		WriteTimeout:   headerTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: int(maxHeaders),
		// Anyone can cause a failed handshake, and that must not fill the log.
		ErrorLog: slog.NewLogLogger(l.env.Log.Handler(), slog.LevelDebug),
	}}
	b.socket = connlimit.Limit(b.server, socket, l.MaxConnections)
	go func() {
		defer close(b.ended)
		b.err = b.server.Serve(b.socket)
	}()
	return b, nil
}

// A tlsListener wraps each new connection in TLS with the port's current
// certificate, if the port has one.
type tlsListener struct {
	net.Listener
	port *port
}

func (s tlsListener) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if certificate := s.port.certificate.Load(); err == nil && certificate != nil {
		return tls.Server(conn, certificate), nil
	}
	return conn, err
}

// leave refuses the listener's new requests, and waits for the running ones.
// The last listener to leave unbinds the port.
func (ps *ports) leave(l *listener) {
	ps.mu.Lock()
	r := l.run
	l.run = nil
	ps.mu.Unlock()
	r.requests.Wait()

	ps.mu.Lock()
	defer ps.mu.Unlock()
	b := l.port.binding
	b.users--
	if b.users == 0 {
		_ = b.server.Close() // every accepted request has been answered
		<-b.ended
		l.port.binding = nil
	} else {
		l.port.limitConnections()
	}
}

// limitConnections sets a bound port's limit to the highest max_connections of
// its running listeners, if there are any.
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
		// Not 404, because a caller would not retry after that.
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

// find returns the listener at a path, and its run if it is running. It then
// adds one to the run's requests, and the caller must call Done.
func (ps *ports) find(p *port, path string) (found *listener, _ *run) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, l := range p.listeners {
		if l.Path != path {
			continue
		}
		found = l
		if l.run != nil {
			l.run.requests.Add(1)
			return l, l.run
		}
	}
	return found, nil
}
