package repository

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/units"
)

// progressChecks is how many checks in a row must find no progress before a connection is ended.
const progressChecks = 4

// A watchdog closes connections of the Work pool that make no progress. A statement may take any time, as long as
// bytes are transferred or the server works on it. If it were cancelled, it would only be sent again and take just as
// long.
type watchdog struct {
	// health is the pool on which the watchdog asks the server about a connection.
	health *Pool
	// timeout is how long a connection may go without progress.
	timeout time.Duration
	// blockedAt is when a check last found a statement waiting for a lock.
	blockedAt atomic.Pointer[time.Time]
}

// Blocked reports whether the watchdog has recently found a statement of this node waiting for a lock.
func (db *DB) Blocked() bool {
	at := db.watchdog.blockedAt.Load()
	return at != nil && time.Since(*at) < db.watchdog.interval()*3/2
}

func (w *watchdog) interval() time.Duration { return w.timeout / progressChecks }

// watch checks a connection from now until stop is called.
func (w *watchdog) watch(conn *pgx.Conn) (stop func()) {
	socket := socketOf(conn)
	c := &connectionWatch{watchdog: w, socket: socket, transferred: socket.transferred.Load()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(w.interval(), c.check)
	return c.stop
}

// askServer returns nil if the server process is working. Otherwise it returns an error that says what the connection
// is waiting for.
func (w *watchdog) askServer(pid int32) error {
	ctx, cancel := context.WithTimeout(context.Background(), w.interval())
	defer cancel()
	var waitsFor string
	var blocker int32
	err := w.health.QueryRow(ctx, `
		SELECT coalesce(wait_event_type, ''), coalesce((pg_blocking_pids(pid))[1], 0) FROM pg_stat_activity
		WHERE pid = $1 AND application_name = current_setting('application_name')`, pid).Scan(&waitsFor, &blocker)
	switch {
	case err != nil || waitsFor == "Client":
		return fmt.Errorf("the server was silent for %s", units.FormatDuration(w.timeout))
	case waitsFor == "Lock":
		w.blockedAt.Store(new(time.Now()))
		return fmt.Errorf("waited %s for a lock, behind the PostgreSQL process %d", units.FormatDuration(w.timeout), blocker)
	}
	return nil
}

// A connectionWatch checks a connection for as long as it is acquired.
type connectionWatch struct {
	watchdog *watchdog
	socket   *watchedSocket
	// transferred is the socket's count of bytes at the last check. stalls counts the checks since the last progress.
	transferred int64
	stalls      int

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (c *connectionWatch) check() {
	began := time.Now()
	var stall error
	transferred := c.socket.transferred.Load()
	if transferred == c.transferred {
		stall = c.watchdog.askServer(c.socket.pid)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	c.transferred = transferred
	c.stalls++
	if stall == nil {
		c.stalls = 0
	}
	if c.stalls == progressChecks {
		c.socket.fail(noProgressError{stall})
		return
	}
	c.timer.Reset(c.watchdog.interval() - time.Since(began))
}

func (c *connectionWatch) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}

// A noProgressError is why the watchdog ended a connection.
type noProgressError struct{ error }

// A watchedSocket counts the bytes that it transfers, and can be closed with a reason.
type watchedSocket struct {
	net.Conn
	// pid is the server's process. It is set before the connection is first acquired.
	pid         int32
	transferred atomic.Int64
	reason      atomic.Pointer[noProgressError]
}

// writeChunk is the most that is written at once, so that a long upload shows its progress.
const writeChunk = 1 << 20

func dialWatched(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watchedSocket{Conn: conn}, nil
	}
}

// socketOf returns the socket of a connection that was made by [dialWatched].
func socketOf(conn *pgx.Conn) *watchedSocket {
	socket := conn.PgConn().Conn()
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	return socket.(*watchedSocket)
}

func (s *watchedSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.transferred.Add(int64(n))
	return n, s.explain(err)
}

func (s *watchedSocket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.Conn.Write(p[written:min(len(p), written+writeChunk)])
		written += n
		s.transferred.Add(int64(n))
	}
	return written, s.explain(err)
}

func (s *watchedSocket) fail(reason noProgressError) {
	s.reason.Store(&reason)
	_ = s.Close() // Read and Write now return the reason
}

// explain replaces the error of a closed socket with the watchdog's reason, if there is one.
func (s *watchedSocket) explain(err error) error {
	if reason := s.reason.Load(); reason != nil && errors.Is(err, net.ErrClosed) {
		return *reason
	}
	return err
}
