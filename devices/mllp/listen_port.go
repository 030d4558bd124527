package mllp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/network/listen"
)

// A port is one address. It is bound when a listener runs, and stays so for as long as one runs
// or is about to. A reload opens the new listener before it stops the old one, so connections last.
type port struct {
	address string

	// bindMu is held while the port is bound or unbound. It comes before mu.
	bindMu sync.Mutex
	// unbind closes the socket and the connections, and waits for their goroutines. It is nil unless the port is bound.
	unbind func()

	mu sync.Mutex
	// waiting has the listeners that are open, and have not run yet.
	waiting map[*listener]bool
	// runs has the newest last.
	runs []*run
	// latest is the listener that joined last. Its settings apply.
	latest *listener
	open   map[*connection]bool
}

func (p *port) expect(l *listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting[l] = true
}

func (p *port) forget(l *listener) {
	p.mu.Lock()
	delete(p.waiting, l)
	p.mu.Unlock()
	p.unbindIfUnused()
}

func (p *port) join(r *run) error {
	p.bindMu.Lock()
	defer p.bindMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unbind == nil {
		if err := p.bind(); err != nil {
			return err
		}
	}
	delete(p.waiting, r.listener)
	p.runs = append(p.runs, r)
	p.latest = r.listener
	return nil
}

// leave gives a run no more frames, and waits for those that it has.
func (p *port) leave(r *run) {
	p.mu.Lock()
	p.runs = slices.DeleteFunc(p.runs, func(other *run) bool { return other == r })
	p.mu.Unlock()
	r.frames.Wait()
	p.unbindIfUnused()
}

func (p *port) bind() error {
	socket, err := listen.Bind(p.address)
	if err != nil {
		return err
	}
	p.open = map[*connection]bool{}
	bound, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { p.accept(bound, socket, &serving) })
	p.unbind = func() {
		cancel()
		_ = socket.Close() // nothing was written to it
		serving.Wait()
	}
	return nil
}

func (p *port) unbindIfUnused() {
	p.bindMu.Lock()
	defer p.bindMu.Unlock()
	p.mu.Lock()
	isUnused := len(p.runs) == 0 && len(p.waiting) == 0
	p.mu.Unlock()
	if isUnused && p.unbind != nil {
		p.unbind()
		p.unbind = nil
	}
}

// accept serves each new connection, until ctx ends.
func (p *port) accept(ctx context.Context, socket net.Listener, serving *sync.WaitGroup) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.settings().env.Log.Warn("a connection cannot be accepted", "error", err)
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		c := newConnection(p, conn)
		if err := p.admit(c); err != nil {
			c.refuse(err)
			continue
		}
		serving.Go(func() {
			defer p.remove(c)
			c.serve(ctx)
		})
	}
}

func (p *port) admit(c *connection) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := c.checkAllowed(p.latest); err != nil {
		return err
	}
	if len(p.open) >= p.latest.MaxConnections {
		return fmt.Errorf("the limit of %d connections is reached; see max_connections", p.latest.MaxConnections)
	}
	p.open[c] = true
	return nil
}

func (p *port) remove(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, c)
}

func (p *port) settings() *listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

// take returns the newest run, or nil. It adds one to the run's frames, and the caller must call Done.
func (p *port) take() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.runs) == 0 {
		return nil
	}
	r := p.runs[len(p.runs)-1]
	r.frames.Add(1)
	return r
}

func (p *port) connections() (all []devices.Connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.open {
		all = append(all, c.describe())
	}
	return all
}
