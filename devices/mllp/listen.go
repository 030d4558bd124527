package mllp

import (
	"cmp"
	"context"
	"crypto/tls"
	"slices"
	"sync"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/listen"
)

// ports has the addresses of the listeners that are open.
type ports struct {
	mu        sync.Mutex
	byAddress map[string]*port
}

// A listener is an mllp-listen device.
type listener struct {
	ListenConfig
	env  devices.Env
	port *port
	// certificates is nil without TLS.
	certificates *certs.Watched[*tls.Config]
}

// A run is one call of Run.
type run struct {
	*listener
	grace context.Context
	emit  devices.Emit
	// frames counts those that are being stored or answered.
	frames sync.WaitGroup
}

func (ps *ports) open(c ListenConfig, env devices.Env) (devices.Source, error) {
	address, err := listen.Canonical(c.Listen)
	if err != nil {
		return nil, err
	}
	c.MaxBody = min(cmp.Or(c.MaxBody, env.MaxBody), env.MaxBody)
	l := &listener{ListenConfig: c, env: env}
	if c.TLS.CertFile != "" {
		l.certificates, err = certs.Watch(env.Log, c.TLS.load, c.TLS.CertFile, c.TLS.KeyFile, c.TLS.ClientCAFile)
		if err != nil {
			return nil, err
		}
	}

	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byAddress[address] == nil {
		ps.byAddress[address] = &port{address: address, waiting: map[*listener]bool{}}
	}
	l.port = ps.byAddress[address]
	l.port.expect(l)
	return l, nil
}

// Responds marks the listener as a [devices.Responder].
func (l *listener) Responds() {}

// Run implements [devices.Source].
func (l *listener) Run(ctx context.Context, emit devices.Emit) error {
	r := &run{listener: l, grace: devices.Grace(ctx), emit: emit}
	if err := l.port.join(r); err != nil {
		return err
	}
	defer l.port.leave(r)
	l.env.Health(nil)
	l.env.Log.Info("listening", "address", l.port.address)
	<-ctx.Done()
	return nil
}

// Connections implements [devices.Connected].
func (l *listener) Connections() []devices.Connection {
	all := l.port.connections()
	slices.SortFunc(all, func(a, b devices.Connection) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Peer, b.Peer))
	})
	return all
}

// Close frees the port, unless another listener has it.
func (l *listener) Close() error {
	l.port.forget(l)
	return nil
}
