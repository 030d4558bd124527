package messages

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// DedupSource is the source under which the table arrival remembers dedup keys. It is not a valid [record.Sender], so
// it cannot collide with a real source.
const DedupSource = "#dedup"

// knownSQL gives those of the ids $3 that the queue $1 remembers for the source $2 at the time $4, each with the id of
// its message.
const knownSQL = `
	SELECT u.id, a.message_id FROM unnest($3::text[]) AS u (id), LATERAL (
		SELECT message_id FROM sluice.known_id
		WHERE sluice.source_hash(source_id) = sluice.source_hash(u.id) AND source_id = u.id
		  AND queue_id = $1 AND source = $2 AND expires_at > $4 LIMIT 1) a`

// KnownSourceIDs returns those of the source ids that the queue remembers, each with the id of its message. A new message with
// such an id is a duplicate.
func KnownSourceIDs(
	ctx context.Context, db *repository.DB, queue record.QueueID, source string, ids []string, now time.Time,
) (map[string]int64, error) {
	known := map[string]int64{}
	var batch pgx.Batch
	var id string
	var message int64
	pg.AddQuery(&batch, knownSQL, []any{int32(queue), source, ids, now}, []any{&id, &message}, func() { known[id] = message })
	return known, db.Send(ctx, &batch)
}

// ClaimedDedupKeys returns those of the dedup keys that a message has claimed, each with the id of that message.
func ClaimedDedupKeys(ctx context.Context, db *repository.DB, queue record.QueueID, keys []string, now time.Time) (map[string]int64, error) {
	return KnownSourceIDs(ctx, db, queue, DedupSource, keys, now)
}

// addDedupCheck adds a statement that fails with [repository.ErrRaced] if the dedup key of one of the messages is
// already claimed.
func addDedupCheck(batch *pgx.Batch, queue record.QueueID, rows []*record.Message) {
	if slices.ContainsFunc(rows, func(m *record.Message) bool { return m.DedupKey != "" }) {
		keys := pg.Column(rows, func(m *record.Message) string { return m.DedupKey })
		batch.Queue(`SELECT sluice.refuse('`+fragment.CodeRaced+`', 'a dedup key is taken') FROM (`+knownSQL+`) k`,
			int32(queue), DedupSource, keys, time.Now())
	}
}

// RemembersIDs reports whether a queue has an unexpired source id from one of the sources, in any origin. It may read
// every remembered id, so it has no time limit other than that of ctx.
func RemembersIDs(ctx context.Context, db *repository.DB, queue record.QueueID, sources []record.Sender) (found bool, err error) {
	err = db.Console.PoolFor(ctx).QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM sluice.arrival WHERE queue_id = $1 AND expires_at > now() AND split_part(source, '@', 1) = ANY ($2))
		    OR (SELECT true FROM sluice.message WHERE queue_id = $1 AND source_id <> '' AND remember_until > now() AND source = ANY ($2)
		        ORDER BY id DESC LIMIT 1) IS NOT NULL`,
		int32(queue), sources).Scan(&found)
	return found, err
}

// RemembersDedupKeys is [RemembersIDs] for a queue's dedup keys.
func RemembersDedupKeys(ctx context.Context, db *repository.DB, queue record.QueueID) (bool, error) {
	return RemembersIDs(ctx, db, queue, []record.Sender{DedupSource})
}

// rememberSQL begins a statement that gives the table arrival the source ids of some messages of the queue $1.
// A FROM clause with those messages must follow.
const rememberSQL = `
	INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
	SELECT id, $1, source || coalesce('@' || origin, ''), source_id, remember_until`

// DetachSourceIDsSQL moves what the messages $2 of the queue $1 remember of their source ids to the table arrival.
const DetachSourceIDsSQL = `
	WITH found AS MATERIALIZED (
		SELECT m.* FROM unnest($2::bigint[]) AS u (id), LATERAL (
			SELECT ctid AS place, id, source, origin, source_id, remember_until FROM sluice.message
			WHERE queue_id = $1 AND id = u.id OFFSET 0) m
		WHERE source_id <> '' AND remember_until IS NOT NULL),
	arrival AS (` + rememberSQL + ` FROM found)
	UPDATE sluice.message SET remember_until = NULL WHERE ctid = ANY (ARRAY(SELECT place FROM found))`

// idScope returns the source under which the view known_id has the ids of an origin. That is SOURCE@ORIGIN,
// which is unambiguous because no device's name contains an @.
func idScope(source record.Sender, o record.Origin) string {
	if o.Name == "" {
		return string(source)
	}
	return string(source) + "@" + o.Name
}

// byOriginSQL is [bySourceIDSQL] for a source with several origins.
//
// An id that was stored without an origin may have come from any origin, so it matches too. For a moved message, it
// matches only while its copy still exists. If the copy was purged, the id probably came from the earlier origin, and
// the new message is the only copy left.
const byOriginSQL = `(
	SELECT message_id FROM sluice.known_id a
	WHERE sluice.source_hash(a.source_id) = sluice.source_hash(u.source_id) AND a.source_id = u.source_id
	  AND a.queue_id = $1 AND a.expires_at > u.received_at
	  AND (a.source = u.scope OR a.source = u.source AND
	       (NOT u.moved OR (SELECT true FROM sluice.message WHERE queue_id = $1 AND id = a.message_id)))
	LIMIT 1)`

// FindDuplicate returns the id of the stored message of which a new one with this source id and origin would be a
// duplicate at the time now. It returns 0 if there is none.
func FindDuplicate(
	ctx context.Context, db *repository.DB, queue record.QueueID, source record.Sender, origin record.Origin, sourceID string, now time.Time,
) (id int64, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT coalesce(`+byOriginSQL+`, 0)
		FROM (SELECT $2::text AS source, $3::text AS scope, $4::bool AS moved, $5::text AS source_id, $6::timestamptz AS received_at) u`,
		int32(queue), source, idScope(source, origin), origin.Moved, sourceID, now,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.Send(ctx, &batch)
	return id, err
}
