package repository

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const (
	codeReadOnly = "25006"
	codeDiskFull = "53100"
)

var errReadOnly = errors.New("the server is read-only")

// IsReadOnly reports whether err comes from a server that does not accept writes, such as a standby.
func IsReadOnly(err error) bool {
	return errors.Is(err, errReadOnly) || errors.Is(err, pgconn.ErrReadOnlyConnection) || pg.HasCode(err, codeReadOnly)
}

// IsDiskFull reports whether err comes from a server that has no room for a write.
func IsDiskFull(err error) bool { return pg.HasCode(err, codeDiskFull) }

// readOnly reports whether the server is read-only. It uses the parameters that the server sends by itself, so it
// costs no round trip.
func readOnly(c *pgconn.PgConn) bool {
	return c.ParameterStatus("in_hot_standby") == "on" || c.ParameterStatus("default_transaction_read_only") == "on"
}

// requireWrites makes new connections skip a read-only server. It also closes all connections when a server refuses a
// write for being read-only, so that the next ones find the new primary.
func (db *DB) requireWrites(config *pgx.ConnConfig) {
	if config.ValidateConnect == nil {
		config.ValidateConnect = func(_ context.Context, c *pgconn.PgConn) error {
			if readOnly(c) {
				return errReadOnly
			}
			return nil
		}
	}
	keepsConnection := config.OnPgError
	config.OnPgError = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code != codeReadOnly {
			return keepsConnection(c, err)
		}
		// The other connections go to the same server. If they stayed open, each would fail one write, perhaps long
		// after the failover.
		db.eachPool((*pgxpool.Pool).Reset)
		return false
	}
}

// allowReads lets a pool connect to a read-only server, if the URL names no other server. A pool closes such a
// connection after each use.
func allowReads(conn *pgx.ConnConfig) {
	isOtherServer := func(f *pgconn.FallbackConfig) bool { return f.Host != conn.Host || f.Port != conn.Port }
	if !slices.ContainsFunc(conn.Fallbacks, isOtherServer) {
		conn.ValidateConnect = nil
	}
}
