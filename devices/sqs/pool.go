package sqs

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
)

// maxClients bounds the queues whose URLs a device remembers.
const maxClients = 1000

// A pool holds the clients of the queues that a device's messages choose. They
// share one [link], so close the pool and not its clients. It is safe for concurrent use.
type pool struct {
	*link
	choice Choice
	// only is the client of a fixed queue, and otherwise nil.
	only *client

	mu      sync.Mutex
	clients map[string]*client
}

func newPool(c Choice) *pool {
	p := &pool{link: newLink(c.sample()), choice: c, clients: map[string]*client{}}
	if c.fixed() {
		p.only = p.client(c.sample())
	}
	return p
}

// choose returns the client of m's queue, and makes no call. Give its error,
// like those of the client, to [ErrorOption.result].
func (p *pool) choose(ctx context.Context, m *devices.Message) (*client, error) {
	if p.only != nil {
		return p.only, nil
	}
	t, err := p.choice.render(ctx, m)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.clients[t.Queue]
	if c == nil {
		// A client that is dropped stays good, and a new one costs one lookup.
		if len(p.clients) == maxClients {
			clear(p.clients)
		}
		c = p.client(t)
		c.chosen = true
		p.clients[t.Queue] = c
	}
	return c, nil
}

// Probe implements [devices.Prober]. It finds a fixed queue; where messages
// choose, it can only make sure of the credentials.
func (p *pool) Probe(ctx context.Context) error {
	if p.only != nil {
		_, err := p.only.settings(ctx)
		return err
	}
	c := &client{link: p.link, name: p.choice.name()}
	return c.withSession(ctx, actionLookUp, 0, func(context.Context, *session) *fault { return nil })
}
