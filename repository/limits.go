package repository

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

const (
	// minConnections is what a node cannot do without: its session, and one in each pool.
	minConnections     = 4
	workConnections    = 16
	consoleConnections = 4
)

// limitsSQL gives each connection limit that applies, with how many nodes and
// how many other clients' connections count against it. Any role may read these columns.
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

// A connectionLimit is that of the role, the database or the server.
type connectionLimit struct {
	Name                   string
	Allowed, Nodes, Others int32
}

// share is one node's equal part of what the other clients leave. It leaves
// room for one more node to start, or for a command or a backup.
func (l connectionLimit) share() int32 {
	return max(minConnections, (l.Allowed-l.Others-minConnections)/max(1, l.Nodes))
}

// splitShare divides a node's connections, less the session's and the health check's, between work and the console.
func splitShare(share, workSize int32) (work, console int32) {
	rest := share - 2
	work = min(workSize, rest-min(consoleConnections, max(1, rest/3)))
	return work, min(consoleConnections, rest-work)
}

// A Shortage says that a node has fewer connections than it is set to use.
type Shortage struct {
	// Limit is "role", "database" or "server", and Allowed is its number of connections.
	Limit   string
	Allowed int32
	// Share is how many the node may open, and Wanted how many it would.
	Share, Wanted int32
}

// ShareConnections fits the pools to the server's connection limits and to its
// other clients, and opens a connection for each pool that has none. A node
// calls it every second or so. The result is nil if no limit holds the node back.
func (db *DB) ShareConnections(ctx context.Context) (*Shortage, error) {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	defer cancel()
	rows, _ := db.pulse.Query(ctx, limitsSQL)
	limits, err := pgx.CollectRows(rows, pgx.RowToStructByPos[connectionLimit])
	if err != nil {
		return nil, err
	}
	var shortage *Shortage
	wanted := db.work.size + consoleConnections + 2
	share := wanted
	for _, limit := range limits {
		if limit.share() < share {
			share = limit.share()
			shortage = &Shortage{Limit: limit.Name, Allowed: limit.Allowed, Share: share, Wanted: wanted}
		}
	}
	work, console := splitShare(share, db.work.size)
	db.work.setShare(work)
	db.desk.pool.setShare(console)
	if err := db.work.keepOne(ctx); err != nil {
		return nil, err
	}
	return shortage, db.desk.pool.keepOne(ctx)
}

// makeRoom gives up one connection that the node can do without, if it has any.
func (db *DB) makeRoom() {
	for _, p := range []*pool{db.work, db.desk.pool} {
		if open := p.open(); open > 1 {
			p.setCeiling(open - 1)
			return
		}
	}
}

// reserveConnections shows that the node can have its minimum, and keeps the pools' part of it.
func (db *DB) reserveConnections(ctx context.Context) error {
	_, err := db.ShareConnections(ctx)
	if err != nil {
		return err
	}
	session, err := connect(ctx, db.config, db.makeRoom)
	if err != nil {
		return err
	}
	disconnect(session)
	return nil
}

// startError words a failure to connect at the start.
func startError(config *pgx.ConnConfig, err error) error {
	switch {
	case errors.Is(err, errSharedSessions):
		return fmt.Errorf("cannot use the database at %s: %w", address(config), err)
	case isConnectionLimit(err):
		return fmt.Errorf("cannot get enough connections to the database at %s: %s; each node needs at least %d, "+
			"so raise the CONNECTION LIMIT of the role or the database, the server's max_connections, or the pooler's size", address(config), Cause(err), minConnections)
	}
	return fmt.Errorf("cannot reach the database at %s: %s; check the database URL, and that PostgreSQL is running", address(config), Cause(err))
}
