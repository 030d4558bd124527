package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// An Origin is the place, among those of one source, that a source id belongs
// to. The table arrival has such an id under the source SOURCE@ORIGIN. No
// device's name has an @.
type Origin struct {
	// Name is a label, or empty if the source does not tell places apart.
	Name string
	// Moved says that the message had its id in another origin before.
	Moved bool
}

// scope returns the source under which the origin's ids are remembered.
func (o Origin) scope(source string) string {
	if o.Name == "" {
		return source
	}
	return source + "@" + o.Name
}

// byOriginSQL gives the copy of the arrival u that the queue $1 has stored, or
// null. An id that was stored with no origin may have come from any, so it counts
// too. For a moved message it counts only while the copy exists: if that was
// purged, the id probably came from the earlier origin, and this is the last copy.
const byOriginSQL = `(
	SELECT message_id FROM sluice.arrival a
	WHERE hashtextextended(a.source_id, 0) = hashtextextended(u.source_id, 0) AND a.source_id = u.source_id
	  AND a.queue_id = $1 AND a.expires_at > u.received_at
	  AND (a.source = u.scope OR a.source = u.source AND
	       (NOT u.moved OR (SELECT true FROM sluice.message WHERE queue_id = $1 AND id = a.message_id)))
	LIMIT 1)`

// StoredCopy returns the message that makes an arrival from an origin a duplicate at the given time, or 0.
func (db *DB) StoredCopy(ctx context.Context, queue QueueID, source string, origin Origin, sourceID string, now time.Time) (id int64, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT coalesce(`+byOriginSQL+`, 0)
		FROM (SELECT $2::text AS source, $3::text AS scope, $4::bool AS moved, $5::text AS source_id, $6::timestamptz AS received_at) u`,
		int32(queue), source, origin.scope(source), origin.Moved, sourceID, now,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.send(ctx, &batch)
	return id, err
}
