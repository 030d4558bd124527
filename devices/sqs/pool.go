package sqs

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// maxClients bounds the queues whose URLs a device remembers.
const maxClients = 1000

// A clientPool has a client for each queue that a device uses. The clients
// share one [connection], so close the clientPool and not its clients. It is safe for
// concurrent use.
type clientPool struct {
	*connection
	template TargetTemplate
	// fixed is the client if the queue is not a template. Otherwise it is nil.
	fixed *client

	mu      sync.Mutex
	clients map[string]*client
}

func newClientPool(c TargetTemplate) *clientPool {
	p := &clientPool{connection: newConnection(c.sample()), template: c, clients: map[string]*client{}}
	if c.isFixed() {
		p.fixed = p.client(c.sample())
	}
	return p
}

// clientFor returns the client of m's queue. It makes no call. Pass its error
// to [ErrorOption.result], like the errors of the client.
func (p *clientPool) clientFor(ctx context.Context, m *devices.Message) (*client, error) {
	if p.fixed != nil {
		return p.fixed, nil
	}
	t, err := p.template.render(ctx, m)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.clients[t.Queue]
	if c == nil {
		// Clearing is safe: a dropped client still works, and a new one costs one
		// lookup.
		if len(p.clients) == maxClients {
			clear(p.clients)
		}
		c = p.client(t)
		c.fromTemplate = true
		p.clients[t.Queue] = c
	}
	return c, nil
}

// Probe implements [devices.Prober]. It checks that a fixed queue exists. If
// the queue is a template, it can check only the credentials.
func (p *clientPool) Probe(ctx context.Context) error {
	if p.fixed != nil {
		_, err := p.fixed.settings(ctx)
		return err
	}
	c := &client{connection: p.connection, name: p.template.name()}
	return c.withSession(ctx, actionLookUp, 0, func(context.Context, *session) *fault { return nil })
}
