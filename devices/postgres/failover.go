package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// preferWritable makes a statement that writes connect to a writable server, if
// the URL names several servers. A target_session_attrs in the URL takes
// precedence.
func (d *database) preferWritable(config *pgx.ConnConfig) {
	isOtherServer := func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port }
	if config.ValidateConnect != nil || !slices.ContainsFunc(config.Fallbacks, isOtherServer) {
		return
	}
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if !d.needsWritable.Load() {
			return nil
		}
		return pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, conn)
	}
}

// leaveReadOnlyServer drops every connection after a write was refused. A
// session can stay read-only after its database has become writable, and after
// a failover the primary is a different server.
func (d *database) leaveReadOnlyServer() {
	d.needsWritable.Store(true)
	d.pool.Reset()
}
