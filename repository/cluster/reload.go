package cluster

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/repository"
)

// A RefusedReload is a reload that failed, and left a node running its previous channels.
type RefusedReload struct {
	At    time.Time `json:"at"`
	Cause string    `json:"cause"`
}

// RequestReload asks every other node to reload at its next heartbeat, and returns how many nodes it asked.
func RequestReload(ctx context.Context, db *repository.DB, request json.RawMessage) (n int, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH asked AS (UPDATE sluice.node SET reload = true, reload_request = $2 WHERE id <> $1 RETURNING `+beatHintSQL+`)
		SELECT count(*) FROM asked`, db.NodeID, request).QueryRow(func(row pgx.Row) error { return row.Scan(&n) })
	err = db.Send(ctx, &batch)
	return n, err
}

// ReadReloadRequest decodes the last request that another node has made of this one.
func ReadReloadRequest(ctx context.Context, db *repository.DB, into any) error {
	return db.Console.QueryRow(ctx, `SELECT coalesce((SELECT reload_request FROM sluice.node WHERE id = $1), '{}')`, db.NodeID).Scan(into)
}
