package repository

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// growInterval is how often a pool that was refused a connection raises its ceiling by one.
const growInterval = 10 * time.Second

var errPoolBusy = errors.New("timed out waiting for a connection")

// A Pool is a connection pool whose size can change. If the server refuses it another connection, its callers wait for
// the connections that it already has.
type Pool struct {
	inner *pgxpool.Pool
	// size is the most connections that the pool ever has.
	size int32
	// freeConnection makes the node close a spare connection. The pool calls it when it is refused its first one.
	freeConnection func()
	// watch, unless it is nil, is called with each acquired connection. stop is called when that is released.
	watch func(*pgx.Conn) (stop func())
	// permits has an element for each further connection that may be acquired now.
	permits chan struct{}

	mu sync.Mutex
	// issued counts the permits in the channel and those of acquired connections. resize moves it towards the limit.
	issued int32
	// share is the pool's part of the server's known limits. ceiling is how many connections it had when the server
	// last refused one.
	share, ceiling int32
	ceilingSetAt   time.Time
}

func newPool(ctx context.Context, config *pgxpool.Config, freeConnection func()) (*Pool, error) {
	inner, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	size := config.MaxConns
	p := &Pool{inner: inner, size: size, freeConnection: freeConnection, permits: make(chan struct{}, size), share: size, ceiling: size}
	p.resize(func() {})
	return p, nil
}

// limit is how many connections the pool may have now. The caller holds mu.
func (p *Pool) limit() int32 { return max(1, min(p.share, p.ceiling)) }

// HalfFree reports whether at least half of the connections that the pool may have are not in use.
func (p *Pool) HalfFree() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return 2*len(p.permits) >= int(p.limit())
}

// openCount counts the connections that are in use or idle.
func (p *Pool) openCount() int32 {
	stat := p.inner.Stat()
	return stat.AcquiredConns() + stat.IdleConns()
}

// resize calls change under the lock, and then applies the new limit. Surplus connections that are in use are closed
// when they are released.
func (p *Pool) resize(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	for p.issued < p.limit() {
		p.permits <- struct{}{}
		p.issued++
	}
	for p.issued > p.limit() {
		taken := p.takeFreePermit()
		if !taken {
			break
		}
		p.issued--
	}
	if p.openCount() > p.limit() {
		for _, conn := range p.inner.AcquireAllIdle(context.Background()) {
			p.putBack(conn)
		}
	}
}

func (p *Pool) takeFreePermit() bool {
	select {
	case <-p.permits:
		return true
	default:
		return false
	}
}

// setShare gives the pool its part of the server's limits. It also raises the ceiling by one, if that has not changed
// for [growInterval].
func (p *Pool) setShare(share int32) {
	p.resize(func() {
		p.share = min(share, p.size)
		if p.ceiling < p.size && time.Since(p.ceilingSetAt) >= growInterval {
			p.ceiling++
			p.ceilingSetAt = time.Now()
		}
	})
}

func (p *Pool) setCeiling(connections int32) {
	p.resize(func() {
		p.ceiling = max(1, connections)
		p.ceilingSetAt = time.Now()
	})
}

// putBack keeps a connection for reuse, unless it is one too many or its server is read-only. The caller holds mu.
func (p *Pool) putBack(conn *pgxpool.Conn) {
	surplus := p.limit() < p.size && p.openCount() > p.limit()
	if surplus || readOnly(conn.Conn().PgConn()) {
		Disconnect(conn.Hijack())
		return
	}
	conn.Release()
}

// returnPermit gives back one caller's permit, or drops it if the limit has fallen. The caller holds mu.
func (p *Pool) returnPermit() {
	if p.issued > p.limit() {
		p.issued--
		return
	}
	p.permits <- struct{}{}
}

// Acquire returns a connection, which the caller must release.
func (p *Pool) Acquire(ctx context.Context) (*PooledConn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, WorkTimeout, errPoolBusy)
	defer cancel()
	giveUpAt := time.Now().Add(connectTimeout)
	for {
		conn, err := p.acquireOnce(ctx)
		if !isConnectionLimit(err) {
			return conn, err
		}
		open := p.openCount()
		p.setCeiling(open)
		if open > 0 {
			continue
		}
		p.freeConnection()
		if time.Now().After(giveUpAt) {
			return nil, err
		}
		if !backoff.Sleep(ctx, reconnectWait) {
			return nil, err
		}
	}
}

func (p *Pool) acquireOnce(ctx context.Context) (*PooledConn, error) {
	select {
	case <-p.permits:
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), errPoolBusy) {
			return nil, errPoolBusy
		}
		return nil, ctx.Err()
	}
	inner, err := p.inner.Acquire(ctx)
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.returnPermit()
		return nil, err
	}
	conn := &PooledConn{driverConn: inner, pool: p}
	if p.watch != nil {
		conn.stopWatch = p.watch(inner.Conn())
	}
	return conn, nil
}

// keepOne opens a connection if the pool has none, so that other clients cannot use up the server's limit and leave it
// with none.
func (p *Pool) keepOne(ctx context.Context) error {
	if p.openCount() > 0 {
		return nil
	}
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	conn.Release()
	return nil
}

// driverConn is an alias for embedding. A field named Conn would hide the driver's method Conn.
type driverConn = pgxpool.Conn

// A PooledConn is an acquired connection.
type PooledConn struct {
	*driverConn
	pool      *Pool
	stopWatch func()
}

// Release gives the connection back, or closes it if it is still in a transaction. A second call does nothing.
func (c *PooledConn) Release() {
	p := c.pool
	if p == nil {
		return
	}
	c.pool = nil
	if c.stopWatch != nil {
		c.stopWatch()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.putBack(c.driverConn)
	p.returnPermit()
}
