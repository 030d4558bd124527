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
	"github.com/jackc/pgx/v5/pgconn"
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
)

const (
	connectTimeout = 5 * time.Second
	// workTimeout ends a statement whose server has silently gone.
	workTimeout = time.Minute
	// hintChannel carries the id of a queue whose owner has something new to read.
	hintChannel = "sluice"
)

const sessionSettings = `
	SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
	SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off; SET jit = off;
	SET plan_cache_mode = force_generic_plan;
	SET default_transaction_isolation = 'read committed';
	SET idle_in_transaction_session_timeout = '10s';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

// DB is one node's connections to the database.
type DB struct {
	// work moves messages and desk answers operators, so neither starves the other.
	work *pgxpool.Pool
	desk desk
	// pulse is one connection for short questions that must wait for neither.
	pulse *pgxpool.Pool
	node  int64
	// joined says that the node has had a session.
	joined atomic.Bool
	// cut closes every socket.
	cut context.CancelFunc
}

// Open connects to PostgreSQL and brings the schema up to date. Its errors
// never hold the URL's password.
func Open(ctx context.Context, url string) (*DB, error) { return OpenWith(ctx, url, 0) }

// OpenWith is [Open] with a cap on the working connections. 0 leaves that to the URL's pool_max_conns, or else 16.
func OpenWith(ctx context.Context, url string, connections int32) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	db := &DB{node: 1 + rand.Int64N(math.MaxInt64)}
	conn := config.ConnConfig
	conn.RuntimeParams["application_name"] = "sluice " + strconv.FormatInt(db.node, 10)
	db.requireWrites(conn)
	if _, err := visitSchema(ctx, conn, true); err != nil {
		return nil, err
	}

	var history timeline
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		useOwnArrays(c.TypeMap())
		if err := history.follow(ctx, c, db.node); err != nil {
			return err
		}
		_, err := c.Exec(ctx, mendHorizons+sessionSettings)
		return err
	}
	life, cut := context.WithCancel(context.Background())
	db.cut, conn.DialFunc = cut, pgsocket.DialUntil(life, conn.DialFunc)
	deskConfig := config.Copy()
	allowReads(deskConfig)
	pulseConfig := deskConfig.Copy()
	deskConfig.MaxConns, pulseConfig.MaxConns = 4, 1
	if connections > 0 {
		config.MaxConns = connections
	} else if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	if db.work, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	if db.desk.pool, err = pgxpool.NewWithConfig(ctx, deskConfig); err != nil {
		db.work.Close()
		return nil, err
	}
	if db.pulse, err = pgxpool.NewWithConfig(ctx, pulseConfig); err != nil {
		db.work.Close()
		db.desk.pool.Close()
		return nil, err
	}
	db.desk.work = db.work
	return db, nil
}

// Close ends every connection: politely for a second, and then by force.
func (db *DB) Close() {
	defer db.cut()
	defer time.AfterFunc(time.Second, db.cut).Stop()
	db.work.Close()
	db.desk.pool.Close()
	db.pulse.Close()
}

// Ping reports whether the database answers now.
func (db *DB) Ping(ctx context.Context) error { return db.pulse.Ping(ctx) }

// send runs a batch as one transaction, in one round trip.
func (db *DB) send(ctx context.Context, batch *pgx.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	return db.work.SendBatch(ctx, batch).Close()
}

// Cause shortens an error from this package to one line for an operator. The
// driver reports a failed connection once for each address and TLS mode.
func Cause(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return dial.Error()
	}
	// A prepared statement that is there twice, or not at all, belongs to another server connection.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && (refusal.Code == "42P05" || refusal.Code == "26000") {
		return refusal.Message + ": a pooler in transaction mode does that; connect directly, or in session mode"
	}
	lines := strings.Split(err.Error(), "\n")
	return strings.TrimSpace(lines[len(lines)-1])
}

func address(config *pgx.ConnConfig) string {
	return fmt.Sprintf("%s, database %q, as %q", net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database, config.User)
}
