package repository

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/internal/network/pgsocket"
	"github.com/sluice-engine/sluice/internal/record"
)

// WorkTimeout is how long work may go without progress.
const WorkTimeout = time.Minute

// DB is one node's connections to the database.
type DB struct {
	// Work is the pool that moves messages.
	Work *Pool
	// Console is the pool that answers operators.
	Console ConsolePool
	// Health has one connection, for short checks that must not wait for the other pools.
	Health   *Pool
	watchdog watchdog
	// config is for connections outside the pools.
	config *pgx.ConnConfig
	// NodeID is random, and identifies this run of the node. It is never 0.
	NodeID int64
	// joined says that the node has had a session.
	joined atomic.Bool
	// closeSockets closes every connection at once, without telling the server.
	closeSockets context.CancelFunc
}

// Open connects to PostgreSQL and brings the schema up to date. It opens connections as they are needed. Its errors
// never contain the URL's password.
func Open(ctx context.Context, url string) (*DB, error) { return open(ctx, url, 0, nil) }

// OpenNode is [Open] for a node. It fails unless the server allows the node its minimum number of connections.
// connections is the size of the Work pool. If it is 0, the size is the URL's pool_max_conns, or 16 without that.
// report gets the progress of an upgrade.
func OpenNode(ctx context.Context, url string, connections int32, report Report) (*DB, error) {
	db, err := open(ctx, url, connections, report)
	if err != nil {
		return nil, err
	}
	if err := db.reserveConnections(ctx); err != nil {
		db.Close()
		return nil, startError(db.config, err)
	}
	return db, nil
}

func open(ctx context.Context, url string, connections int32, report Report) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if connections > 0 {
		config.MaxConns = connections
	} else if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = workConnections
	}
	db := &DB{NodeID: 1 + rand.Int64N(math.MaxInt64), config: config.ConnConfig}
	db.config.RuntimeParams["application_name"] = "sluice " + strconv.FormatInt(db.NodeID, 10)
	db.requireWrites(db.config)
	if _, err := migrate(ctx, db.config, report); err != nil {
		return nil, err
	}

	socketCtx, closeSockets := context.WithCancel(context.Background())
	db.closeSockets = closeSockets
	db.config.DialFunc = dialWatched(pgsocket.DialUntil(socketCtx, db.config.DialFunc))
	if err := db.openPools(ctx, config); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (db *DB) openPools(ctx context.Context, config *pgxpool.Config) (err error) {
	var lastTimeline timeline
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		useOwnArrays(c.TypeMap())
		if err := applySettings(ctx, c); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, WorkTimeout)
		defer cancel()
		if err := c.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&socketOf(c).pid); err != nil {
			return err
		}
		if err := lastTimeline.check(ctx, c, db.NodeID); err != nil {
			return err
		}
		_, err := c.Exec(ctx, repairHorizonsSQL+repairSequenceSQL+plannerSettings)
		return err
	}
	// Connections are opened only on demand, so that each counts against its pool's limit.
	config.MinConns = 0
	config.MinIdleConns = 0
	consoleConfig := config.Copy()
	allowReads(consoleConfig.ConnConfig)
	healthConfig := consoleConfig.Copy()
	consoleConfig.MaxConns = consoleConnections
	healthConfig.MaxConns = 1

	db.Work, err = newPool(ctx, config, db.freeConnection)
	if err != nil {
		return err
	}
	db.Console.Pool, err = newPool(ctx, consoleConfig, db.freeConnection)
	if err != nil {
		return err
	}
	db.Health, err = newPool(ctx, healthConfig, db.freeConnection)
	if err != nil {
		return err
	}
	db.Console.work = db.Work
	db.watchdog.health = db.Health
	db.watchdog.timeout = WorkTimeout
	db.Work.watch = db.watchdog.watch
	return nil
}

// eachPool calls do with the driver's pool inside each of the node's pools that is open.
func (db *DB) eachPool(do func(*pgxpool.Pool)) {
	for _, p := range []*Pool{db.Work, db.Console.Pool, db.Health} {
		if p != nil {
			do(p.inner)
		}
	}
}

// Close closes every connection. After one second it stops waiting for the server, and closes the sockets.
func (db *DB) Close() {
	defer db.closeSockets()
	timer := time.AfterFunc(time.Second, db.closeSockets)
	defer timer.Stop()
	db.eachPool((*pgxpool.Pool).Close)
}

// Connect opens a connection outside the pools. The caller ends it with [Disconnect].
func (db *DB) Connect(ctx context.Context) (*pgx.Conn, error) {
	return connect(ctx, db.config, db.freeConnection)
}

// MarkJoined records that the node has opened a session, and reports whether it has had one before.
func (db *DB) MarkJoined() (rejoined bool) { return db.joined.Swap(true) }

// Ping reports whether the database answers now.
func (db *DB) Ping(ctx context.Context) error { return db.Health.Ping(ctx) }

// Send runs a batch on the Work pool, as one transaction and in one round trip.
func (db *DB) Send(ctx context.Context, batch *pgx.Batch) error {
	conn, err := db.Work.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	AddArgumentReset(batch)
	return conn.SendBatch(ctx, batch).Close()
}

// A Lease is the right to dispatch a queue. It is valid while the queue's stored epoch equals Epoch.
type Lease struct {
	Queue record.QueueID
	Epoch int64
}
