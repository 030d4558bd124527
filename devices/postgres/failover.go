package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// preferWritable has a statement that writes choose the server that takes writes, if the
// URL names several. The URL's own target_session_attrs has the last word.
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

// leaveReadOnlyServer drops every connection, after a write was refused. A session
// can stay read-only when its database no longer is, and after a failover the primary is elsewhere.
func (d *database) leaveReadOnlyServer() {
	d.needsWritable.Store(true)
	d.pool.Reset()
}
