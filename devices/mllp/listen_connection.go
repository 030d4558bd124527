package mllp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	handshakeTimeout = 10 * time.Second
	// lingerTimeout is how long a connection that is closing waits for the sender to read its last answer.
	lingerTimeout = time.Second
)

// A connection is one sender's. Its frames are stored and answered one at a time, which keeps their order.
type connection struct {
	port *port
	// socket is the TCP connection, and conn is that or the TLS on it.
	socket, conn net.Conn
	peer         netip.AddrPort
	// acceptedBy has the TLS settings that the connection has passed.
	acceptedBy *listener

	mu     sync.Mutex
	status devices.Connection
}

func newConnection(p *port, socket net.Conn) *connection {
	peer := socket.RemoteAddr().(*net.TCPAddr).AddrPort()
	peer = netip.AddrPortFrom(peer.Addr().Unmap().WithZone(""), peer.Port())
	c := &connection{port: p, socket: socket, conn: socket, peer: peer, acceptedBy: p.settings()}
	c.status = devices.Connection{Peer: peer.String(), Since: time.Now()}
	return c
}

func (c *connection) describe() devices.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

func (c *connection) countMessage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Messages++
	c.status.LastMessageAt = time.Now()
}

// checkAllowed is also called for each frame, because a reload may have changed the settings.
func (c *connection) checkAllowed(l *listener) error {
	switch {
	case !l.allows(c.peer.Addr()):
		return errors.New("its address is not in allow_from")
	case l.TLS != c.acceptedBy.TLS:
		return errors.New("the settings of tls have changed, so it must connect again")
	}
	return nil
}

func (c *connection) refuse(cause error) {
	_ = c.socket.Close() // nothing was written
	c.warn("a connection was refused", "connection.refused", cause)
}

// warn does not make the device unhealthy, because anyone can cause it. The log combines repeated lines.
func (c *connection) warn(text, event string, cause error) {
	c.port.settings().env.Log.Warn(text, "event", event, "error", cause.Error(), "from", c.peer.Addr().String())
}

// serve works until the connection or ctx ends. It ignores errors from setting
// a deadline: they occur only on a closed connection, whose reads and writes fail too.
func (c *connection) serve(ctx context.Context) {
	defer c.socket.Close()
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	defer stop()
	if err := c.handshake(ctx); err != nil {
		if !errors.Is(err, io.EOF) && ctx.Err() == nil {
			c.refuse(httpcall.SimplifyError(err))
		}
		return
	}
	frames := mllpwire.NewReader(c.conn)
	for {
		_ = c.conn.SetReadDeadline(time.Time{})
		err := frames.Await()
		if _, isJunk := errors.AsType[mllpwire.JunkError](err); err != nil && !isJunk {
			return
		}
		if err == nil {
			err = c.receive(ctx, frames)
		}
		if err != nil {
			if ctx.Err() == nil {
				c.warn("a connection was closed", "connection.closed", httpcall.SimplifyError(err))
			}
			c.linger()
			return
		}
	}
}

func (c *connection) handshake(ctx context.Context) error {
	if c.acceptedBy.certificates == nil {
		return nil
	}
	secured := tls.Server(c.socket, c.acceptedBy.certificates.Get())
	c.conn = secured
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		return err
	}
	if shown := secured.ConnectionState().PeerCertificates; len(shown) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.status.Certificate = httpcall.Excerpt(shown[0].Subject.String())
	}
	return nil
}

// linger ends the writing, and drops what the sender still sends. Closing with unread frames
// would reset the connection, and the sender could lose answers that it has not read yet.
func (c *connection) linger() {
	_ = c.conn.SetDeadline(time.Now().Add(lingerTimeout))
	_ = c.conn.(interface{ CloseWrite() error }).CloseWrite()
	_, _ = io.Copy(io.Discard, c.socket)
}

// receive reads the frame that has begun, stores it and answers it. After an error the connection must be closed.
func (c *connection) receive(ctx context.Context, frames *mllpwire.Reader) error {
	l := c.port.settings()
	memory := reservation{from: l.env.Memory, limit: l.MaxBody}
	defer memory.release()
	restarts := frames.Restarts
	body, err := frames.ReadRest(int(l.MaxBody), func(size int) error {
		err := memory.cover(ctx, devices.Size(size))
		_ = c.conn.SetReadDeadline(time.Now().Add(l.ReadTimeout))
		return err
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("a frame stalled for %s, and was dropped", units.FormatDuration(l.ReadTimeout))
	case err != nil && !errors.Is(err, mllpwire.ErrTooLarge):
		return fmt.Errorf("a frame is incomplete, and was dropped: %w", httpcall.SimplifyError(err))
	case frames.Restarts > restarts:
		c.warn("half a frame was dropped", "frame.dropped", errors.New("another frame began before its end"))
	}
	memory.shrink(devices.Size(len(body)))
	return c.deliver(ctx, newFrame(body, c.peer.Addr(), l.MaxBody, err != nil))
}

// A reservation grows in steps, because a frame does not state its size.
type reservation struct {
	from  devices.Memory
	limit devices.Size
	size  devices.Size
	hold  devices.Hold
}

func (r *reservation) cover(ctx context.Context, size devices.Size) (err error) {
	if size <= max(r.size, budget.SmallOutput) {
		return nil
	}
	r.release()
	r.size = r.limit
	if size < devices.MB {
		r.size = min(devices.MB, r.limit)
	}
	r.hold, err = r.from.Take(ctx, r.size)
	return err
}

func (r *reservation) shrink(size devices.Size) {
	if r.hold != nil {
		r.hold.Resize(size)
	}
}

func (r *reservation) release() {
	if r.hold != nil {
		r.hold.Release()
		r.hold = nil
	}
}
