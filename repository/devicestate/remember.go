package devicestate

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// KeepRemembering restarts the time for which a queue remembers source ids, and the ids of their parts. It writes only
// for those that have less than half of that time left. Like [rememberSQL], it adds rows to the table arrival.
func KeepRemembering(
	ctx context.Context, db *repository.DB, queue record.QueueID, source record.Sender, ids []string, duration time.Duration,
) error {
	now := time.Now()
	var batch pgx.Batch
	batch.Queue(partsSQL+`
		INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
		SELECT message_id, $1, source, source_id, $5 FROM part p
		WHERE (SELECT max(expires_at) FROM sluice.known_id
		       WHERE sluice.source_hash(source_id) = sluice.source_hash(p.source_id) AND source_id = p.source_id
		         AND queue_id = $1 AND source = p.source) < $4`,
		int32(queue), string(source), ids, now.Add(duration/2), now.Add(duration))
	return db.Send(ctx, &batch)
}
