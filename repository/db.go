// Package repository holds all of the engine's SQL.
//
// The queue tables swing between empty and huge faster than statistics can
// follow, so no statement leaves its plan to them: each reaches its rows by
// one index, through a lateral subquery or a list of row addresses, and the
// session settings rule out the rest. An end of an index is read with ORDER BY
// and LIMIT, since min and max are planned as scans while a table is empty.
package repository

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/internal/pgsocket"
)

// ErrNotFound says that the message, job or queue asked for is not stored.
var ErrNotFound = errors.New("not found")

// The classes of advisory lock. A node's own lock has a single key, and so
// lives in another space.
const (
	lockIntake = 0x534c_0001 + iota
	lockSchema
	lockFold
	lockServerQuota
	lockSweep
	lockSpans
)

const (
	// workTimeout is how long work may go without progress.
	workTimeout = time.Minute
	// hintChannel carries the id of a queue whose owner has something new to read.
	hintChannel = "sluice"
)

// DB is one node's connections to the database.
type DB struct {
	// work moves messages and desk answers operators, so neither starves the other.
	work *pool
	desk desk
	// pulse is one connection for short questions that must wait for neither.
	pulse    *pool
	watchdog watchdog
	purges   purgeMemos
	// config is for connections outside the pools.
	config *pgx.ConnConfig
	node   int64
	// joined says that the node has had a session.
	joined atomic.Bool
	// cut closes every socket.
	cut context.CancelFunc
}

// Open connects to PostgreSQL and brings the schema up to date. It opens
// connections as they are needed. Its errors never hold the URL's password.
func Open(ctx context.Context, url string) (*DB, error) { return open(ctx, url, 0) }

// OpenWith is [Open] for a node, and fails unless the node can have its minimum of connections.
// connections caps the working ones. 0 leaves that to the URL's pool_max_conns, or else 16.
func OpenWith(ctx context.Context, url string, connections int32) (*DB, error) {
	db, err := open(ctx, url, connections)
	if err != nil {
		return nil, err
	}
	if err := db.reserveConnections(ctx); err != nil {
		db.Close()
		return nil, startError(db.config, err)
	}
	return db, nil
}

func open(ctx context.Context, url string, connections int32) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if connections > 0 {
		config.MaxConns = connections
	} else if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = workConnections
	}
	db := &DB{node: 1 + rand.Int64N(math.MaxInt64), config: config.ConnConfig}
	db.config.RuntimeParams["application_name"] = "sluice " + strconv.FormatInt(db.node, 10)
	db.requireWrites(db.config)
	if _, err := visitSchema(ctx, db.config, true); err != nil {
		return nil, err
	}

	life, cut := context.WithCancel(context.Background())
	db.cut = cut
	db.config.DialFunc = dialWatched(pgsocket.DialUntil(life, db.config.DialFunc))
	if err := db.openPools(ctx, config); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (db *DB) openPools(ctx context.Context, config *pgxpool.Config) (err error) {
	var history timeline
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		useOwnArrays(c.TypeMap())
		if err := applySettings(ctx, c); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, workTimeout)
		defer cancel()
		if err := c.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&socketOf(c).pid); err != nil {
			return err
		}
		if err := history.follow(ctx, c, db.node); err != nil {
			return err
		}
		_, err := c.Exec(ctx, mendHorizons+plannerSettings)
		return err
	}
	// Connections are opened only on demand, so that each counts against its pool's limit.
	config.MinConns, config.MinIdleConns = 0, 0
	deskConfig := config.Copy()
	allowReads(deskConfig.ConnConfig)
	pulseConfig := deskConfig.Copy()
	deskConfig.MaxConns, pulseConfig.MaxConns = consoleConnections, 1

	if db.work, err = newPool(ctx, config, db.makeRoom); err != nil {
		return err
	}
	if db.desk.pool, err = newPool(ctx, deskConfig, db.makeRoom); err != nil {
		return err
	}
	if db.pulse, err = newPool(ctx, pulseConfig, db.makeRoom); err != nil {
		return err
	}
	db.desk.work = db.work
	db.watchdog.pulse, db.watchdog.timeout = db.pulse, workTimeout
	db.work.watch = db.watchdog.watch
	return nil
}

// eachPool calls do with the driver's side of each pool that is open.
func (db *DB) eachPool(do func(*pgxpool.Pool)) {
	for _, p := range []*pool{db.work, db.desk.pool, db.pulse} {
		if p != nil {
			do(p.inner)
		}
	}
}

// Close ends every connection: politely for a second, and then by force.
func (db *DB) Close() {
	defer db.cut()
	defer time.AfterFunc(time.Second, db.cut).Stop()
	db.eachPool((*pgxpool.Pool).Close)
}

// Ping reports whether the database answers now.
func (db *DB) Ping(ctx context.Context) error { return db.pulse.Ping(ctx) }

// send runs a batch as one transaction, in one round trip.
func (db *DB) send(ctx context.Context, batch *pgx.Batch) error {
	conn, err := db.work.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	queueForgetting(batch)
	return conn.SendBatch(ctx, batch).Close()
}

// Cause shortens an error from this package to one line for an operator. The
// driver reports a failed connection once for each address and TLS mode.
func Cause(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return dial.Error()
	}
	if stall, ok := errors.AsType[stallError](err); ok {
		return stall.Error()
	}
	lines := strings.Split(err.Error(), "\n")
	return strings.TrimSpace(lines[len(lines)-1])
}

func address(config *pgx.ConnConfig) string {
	return fmt.Sprintf("%s, database %q, as %q", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database, config.User)
}
