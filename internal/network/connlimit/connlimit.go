// Package connlimit limits the number of connections of an HTTP server.
package connlimit

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/internal/wake"
)

// idleGrace is how long a connection may stay idle while a new connection waits.
// Closing it sooner would often cut off a request that has just been sent.
const idleGrace = time.Second

// A Listener makes a new connection wait while its server is at the limit. Meanwhile it
// frees a slot: it closes an idle connection, and closes a busy one after its response.
type Listener struct {
	net.Listener
	// full is set while a new connection waits.
	full atomic.Bool
	// changed wakes Accept when a connection ends, the limit changes or the listener is closed.
	changed chan struct{}

	mu     sync.Mutex
	limit  int
	closed bool
	// open maps each connection to the time when it became idle, or to zero if it is serving a request.
	open map[net.Conn]time.Time
}

// Limit returns the listener for the server to serve. It takes over the server's ConnState, and wraps its Handler.
func Limit(server *http.Server, inner net.Listener, limit int) *Listener {
	l := &Listener{Listener: inner, limit: limit, changed: make(chan struct{}, 1), open: map[net.Conn]time.Time{}}
	handler := server.Handler
	server.ConnState = l.trackState
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.full.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return l
}

// SetLimit changes the limit.
func (l *Listener) SetLimit(limit int) { l.change(func() { l.limit = limit }) }

// Close closes the listener, and the new connection that waits, if there is one.
func (l *Listener) Close() error {
	l.change(func() { l.closed = true })
	return l.Listener.Close()
}

// Accept returns the next connection when the limit allows it. Later ones wait in the system's backlog.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	defer l.full.Store(false)
	for {
		l.mu.Lock()
		closed := l.closed
		admitted := len(l.open) < l.limit
		if admitted && !closed {
			l.open[conn] = time.Now()
		} else {
			l.closeLongestIdle()
		}
		l.mu.Unlock()
		if closed {
			closeNow(conn)
			return nil, net.ErrClosed
		}
		if admitted {
			return conn, nil
		}
		l.full.Store(true)
		select {
		case <-l.changed:
		case <-time.After(idleGrace / 4):
		}
	}
}

func (l *Listener) closeLongestIdle() {
	var longestIdle net.Conn
	earliest := time.Now().Add(-idleGrace)
	for conn, since := range l.open {
		if !since.IsZero() && since.Before(earliest) {
			longestIdle = conn
			earliest = since
		}
	}
	if longestIdle != nil {
		closeNow(longestIdle)
	}
}

// closeNow closes a connection without sending TLS's close notification, which can block.
func closeNow(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // it may be closed already
}

func (l *Listener) trackState(conn net.Conn, state http.ConnState) {
	var since time.Time
	switch state {
	case http.StateClosed, http.StateHijacked:
		l.change(func() { delete(l.open, conn) })
		return
	case http.StateNew, http.StateIdle:
		since = time.Now()
	case http.StateActive:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.open[conn]; known {
		l.open[conn] = since
	}
}

// change runs do under the lock, and wakes a waiting Accept.
func (l *Listener) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	wake.Signal(l.changed)
}
