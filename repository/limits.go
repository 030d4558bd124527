package repository

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

const (
	// minConnections is the fewest that a node needs: one for its session, and one in each pool.
	minConnections     = 4
	workConnections    = 16
	consoleConnections = 4
)

// limitsSQL gives each connection limit that applies, with the number of nodes and the number of other clients'
// connections that count against it. It reads only columns that any role may read.
const limitsSQL = `
	WITH client AS MATERIALIZED (
		SELECT usename = session_user AS same_role, datname = current_database() AS same_database,
		       CASE WHEN application_name ~ '^sluice [0-9]+$' THEN application_name END AS node
		FROM pg_stat_activity WHERE datname IS NOT NULL AND usename IS NOT NULL)
	SELECT l.name, l.allowed, c.nodes, c.others FROM pg_roles r, LATERAL (VALUES
		('role', CASE WHEN NOT r.rolsuper THEN r.rolconnlimit END),
		('database', (SELECT datconnlimit FROM pg_database WHERE datname = current_database() AND NOT r.rolsuper)),
		('server', current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
		           - coalesce(current_setting('reserved_connections', true)::int, 0))) l (name, allowed),
	LATERAL (
		SELECT count(DISTINCT node) AS nodes, count(*) FILTER (WHERE node IS NULL) AS others FROM client
		WHERE CASE l.name WHEN 'role' THEN same_role WHEN 'database' THEN same_database ELSE true END) c
	WHERE r.rolname = session_user AND l.allowed >= 0`

// A connectionLimit is the limit of the role, the database or the server.
type connectionLimit struct {
	Name                   string
	Allowed, Nodes, Others int32
}

// share is one node's equal part of the connections that other clients do not use. It leaves room for one more node to
// start, or for a command or a backup.
func (l connectionLimit) share() int32 {
	return max(minConnections, (l.Allowed-l.Others-minConnections)/max(1, l.Nodes))
}

// splitShare divides a node's connections between the Work and Console pools. Two are set aside, for the session and
// the Health pool.
func splitShare(share, workSize int32) (work, console int32) {
	rest := share - 2
	work = min(workSize, rest-min(consoleConnections, max(1, rest/3)))
	return work, min(consoleConnections, rest-work)
}

// A ConnectionShortage says that a node has fewer connections than it is set to use.
type ConnectionShortage struct {
	// Limit is "role", "database" or "server", and Allowed is its number of connections.
	Limit   string
	Allowed int32
	// Share is how many connections the node may open, and Wanted is how many it is set to use.
	Share, Wanted int32
}

// ShareConnections sizes the pools to fit the server's connection limits and its other clients, and opens a connection
// for each pool that has none. A node calls it about once a second. The result is nil if no limit restricts the node.
func (db *DB) ShareConnections(ctx context.Context) (*ConnectionShortage, error) {
	ctx, cancel := context.WithTimeout(ctx, ConsoleTimeout)
	defer cancel()
	rows, _ := db.Health.Query(ctx, limitsSQL)
	limits, err := pgx.CollectRows(rows, pgx.RowToStructByPos[connectionLimit])
	if err != nil {
		return nil, err
	}
	var shortage *ConnectionShortage
	wanted := db.Work.size + consoleConnections + 2
	share := wanted
	for _, limit := range limits {
		if limit.share() < share {
			share = limit.share()
			shortage = &ConnectionShortage{Limit: limit.Name, Allowed: limit.Allowed, Share: share, Wanted: wanted}
		}
	}
	work, console := splitShare(share, db.Work.size)
	db.Work.setShare(work)
	db.Console.Pool.setShare(console)
	if err := db.Work.keepOne(ctx); err != nil {
		return nil, err
	}
	return shortage, db.Console.Pool.keepOne(ctx)
}

// freeConnection closes one connection of a pool that has several, if there is such a pool.
func (db *DB) freeConnection() {
	for _, p := range []*Pool{db.Work, db.Console.Pool} {
		if open := p.openCount(); open > 1 {
			p.setCeiling(open - 1)
			return
		}
	}
}

// reserveConnections checks that the node can open [minConnections], and leaves those of the pools open.
func (db *DB) reserveConnections(ctx context.Context) error {
	_, err := db.ShareConnections(ctx)
	if err != nil {
		return err
	}
	session, err := connect(ctx, db.config, db.freeConnection)
	if err != nil {
		return err
	}
	Disconnect(session)
	return nil
}

// Pools returns the usage of each of this node's pools.
func (db *DB) Pools() []telemetry.PoolUse {
	use := func(name string, p *Pool) telemetry.PoolUse {
		p.mu.Lock()
		defer p.mu.Unlock()
		s := p.inner.Stat()
		return telemetry.PoolUse{Name: name, InUse: s.AcquiredConns(), Open: s.AcquiredConns() + s.IdleConns(), Max: p.limit()}
	}
	return []telemetry.PoolUse{use("work", db.Work), use("console", db.Console.Pool), use("health", db.Health)}
}
