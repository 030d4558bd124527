// Package connlimit caps the connections of an HTTP server.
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

// grace is how long a connection may go without a request while a newcomer waits.
// Closing one sooner would often cut off a request that is on its way.
const grace = time.Second

// A Listener keeps a newcomer waiting while its server has the most connections,
// and makes room for it: an idle connection is closed, and a busy one after its answer.
type Listener struct {
	net.Listener
	crowded atomic.Bool
	left    chan struct{}

	mu     sync.Mutex
	most   int
	closed bool
	// open has since when each connection has been without a request, or zero if it has one.
	open map[net.Conn]time.Time
}

// Limit returns the listener for the server to serve. It takes over the server's ConnState, and wraps its Handler.
func Limit(server *http.Server, inner net.Listener, most int) *Listener {
	l := &Listener{Listener: inner, most: most, left: make(chan struct{}, 1), open: map[net.Conn]time.Time{}}
	handler := server.Handler
	server.ConnState = l.follow
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.crowded.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return l
}

// SetLimit changes the cap.
func (l *Listener) SetLimit(most int) { l.change(func() { l.most = most }) }

// Close also turns away a newcomer that waits.
func (l *Listener) Close() error {
	l.change(func() { l.closed = true })
	return l.Listener.Close()
}

// Accept returns the next connection when there is room for it. Those behind it wait in the system's backlog.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	defer l.crowded.Store(false)
	for {
		l.mu.Lock()
		closed, admitted := l.closed, len(l.open) < l.most
		if admitted && !closed {
			l.open[conn] = time.Now()
		} else {
			l.closeIdlest()
		}
		l.mu.Unlock()
		if closed {
			cut(conn)
			return nil, net.ErrClosed
		} else if admitted {
			return conn, nil
		}
		l.crowded.Store(true)
		select {
		case <-l.left:
		case <-time.After(grace / 4):
		}
	}
}

func (l *Listener) closeIdlest() {
	var idlest net.Conn
	earliest := time.Now().Add(-grace)
	for conn, since := range l.open {
		if !since.IsZero() && since.Before(earliest) {
			idlest, earliest = conn, since
		}
	}
	if idlest != nil {
		cut(idlest)
	}
}

// cut closes a connection without the farewell of TLS, which can block.
func cut(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // it may be closed already
}

func (l *Listener) follow(conn net.Conn, state http.ConnState) {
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

// change does something under the lock that a waiting newcomer must hear of.
func (l *Listener) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	wake.Nudge(l.left)
}
