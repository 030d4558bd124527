package repository

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	codeReadOnly = "25006"
	codeDiskFull = "53100"
)

var errReadOnly = errors.New("the server is read-only")

// IsReadOnly reports whether err comes from a server that takes no writes, such as a standby.
func IsReadOnly(err error) bool {
	return errors.Is(err, errReadOnly) || errors.Is(err, pgconn.ErrReadOnlyConnection) || hasCode(err, codeReadOnly)
}

// IsDiskFull reports whether err comes from a server that has no room for a write.
func IsDiskFull(err error) bool { return hasCode(err, codeDiskFull) }

func hasCode(err error, code string) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refused.Code == code
}

// readOnly goes by what the server reports unasked, and so costs no round trip.
func readOnly(c *pgconn.PgConn) bool {
	return c.ParameterStatus("in_hot_standby") == "on" || c.ParameterStatus("default_transaction_read_only") == "on"
}

// requireWrites makes connections pass over a read-only server, and ends those
// that a server refuses a write on. So the next ones find the new primary.
func (db *DB) requireWrites(config *pgx.ConnConfig) {
	if config.ValidateConnect == nil {
		config.ValidateConnect = func(_ context.Context, c *pgconn.PgConn) error {
			if readOnly(c) {
				return errReadOnly
			}
			return nil
		}
	}
	survives := config.OnPgError
	config.OnPgError = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code != codeReadOnly {
			return survives(c, err)
		}
		// The others lead to the same server, and each would fail a write long after the failover.
		db.eachPool((*pgxpool.Pool).Reset)
		return false
	}
}

// allowReads lets a pool read from a read-only server if the URL names no other. A pool keeps no such connection.
func allowReads(conn *pgx.ConnConfig) {
	if !slices.ContainsFunc(conn.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.Host != conn.Host || f.Port != conn.Port }) {
		conn.ValidateConnect = nil
	}
}
