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

// growEvery is how often a pool that was refused a connection tries one more.
const growEvery = 10 * time.Second

var errPoolBusy = errors.New("timed out waiting for a connection")

// A pool is a connection pool whose size can change. If the server refuses it
// a further connection, its callers wait for those that it has.
type pool struct {
	inner *pgxpool.Pool
	// size is the most connections that the pool ever has.
	size int32
	// makeRoom asks the node's other pools for a connection, when this one has none.
	makeRoom func()
	// watch, unless nil, is called with each acquired connection. Its result is called at the release.
	watch func(*pgx.Conn) (stop func())
	// permits has an element for each further connection that may be acquired now.
	permits chan struct{}

	mu sync.Mutex
	// issued counts the permits in the channel and those of acquired connections. It follows the limit.
	issued int32
	// share is the pool's part of the server's known limits, and ceiling is what refusals have shown.
	share, ceiling int32
	ceilingSetAt   time.Time
}

func newPool(ctx context.Context, config *pgxpool.Config, makeRoom func()) (*pool, error) {
	inner, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	size := config.MaxConns
	p := &pool{inner: inner, size: size, makeRoom: makeRoom, permits: make(chan struct{}, size), share: size, ceiling: size}
	p.resize(func() {})
	return p, nil
}

// limit is how many connections the pool may have now. The caller holds mu.
func (p *pool) limit() int32 { return max(1, min(p.share, p.ceiling)) }

// open counts the connections that are in use or idle.
func (p *pool) open() int32 {
	stat := p.inner.Stat()
	return stat.AcquiredConns() + stat.IdleConns()
}

// resize calls change under the lock, and then applies the limit. Connections in use are closed as they come back.
func (p *pool) resize(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	for ; p.issued < p.limit(); p.issued++ {
		p.permits <- struct{}{}
	}
	for p.issued > p.limit() && p.takeFreePermit() {
		p.issued--
	}
	if p.open() > p.limit() {
		for _, conn := range p.inner.AcquireAllIdle(context.Background()) {
			p.putBack(conn)
		}
	}
}

func (p *pool) takeFreePermit() bool {
	select {
	case <-p.permits:
		return true
	default:
		return false
	}
}

// setShare gives the pool its part of the server's limits, and raises a ceiling that is no longer new.
func (p *pool) setShare(share int32) {
	p.resize(func() {
		p.share = min(share, p.size)
		if p.ceiling < p.size && time.Since(p.ceilingSetAt) >= growEvery {
			p.ceiling++
			p.ceilingSetAt = time.Now()
		}
	})
}

func (p *pool) setCeiling(connections int32) {
	p.resize(func() { p.ceiling, p.ceilingSetAt = max(1, connections), time.Now() })
}

// putBack keeps a connection for reuse, unless it is one too many or its server is read-only. The caller holds mu.
func (p *pool) putBack(conn *pgxpool.Conn) {
	surplus := p.limit() < p.size && p.open() > p.limit()
	if surplus || readOnly(conn.Conn().PgConn()) {
		disconnect(conn.Hijack())
		return
	}
	conn.Release()
}

// returnPermit ends one caller's turn. The caller holds mu.
func (p *pool) returnPermit() {
	if p.issued > p.limit() {
		p.issued--
		return
	}
	p.permits <- struct{}{}
}

// Acquire returns a connection, which the caller must release.
func (p *pool) Acquire(ctx context.Context) (*pooledConn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, workTimeout, errPoolBusy)
	defer cancel()
	giveUpAt := time.Now().Add(connectTimeout)
	for {
		conn, err := p.acquireOnce(ctx)
		if !isConnectionLimit(err) {
			return conn, err
		}
		open := p.open()
		p.setCeiling(open)
		if open > 0 {
			continue
		}
		p.makeRoom()
		if time.Now().After(giveUpAt) || !backoff.Sleep(ctx, reconnectWait) {
			return nil, err
		}
	}
}

func (p *pool) acquireOnce(ctx context.Context) (*pooledConn, error) {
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
	conn := &pooledConn{driverConn: inner, pool: p}
	if p.watch != nil {
		conn.stopWatch = p.watch(inner.Conn())
	}
	return conn, nil
}

// keepOne opens a connection if the pool has none, so that other clients cannot take its place.
func (p *pool) keepOne(ctx context.Context) error {
	if p.open() > 0 {
		return nil
	}
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	conn.Release()
	return nil
}

// driverConn lets a pooledConn embed the driver's type and keep its method Conn.
type driverConn = pgxpool.Conn

// A pooledConn is an acquired connection.
type pooledConn struct {
	*driverConn
	pool      *pool
	stopWatch func()
}

// Release gives the connection back, or closes it if it is still in a transaction. A second call does nothing.
func (c *pooledConn) Release() {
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
