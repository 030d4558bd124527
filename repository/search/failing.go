package search

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/cause"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A DeviceAddress names a device by its queue and its ID.
type DeviceAddress struct {
	Queue  record.QueueID
	Device string
}

// failingSQL is the condition of the index pending_failing.
const failingSQL = `doubt::jsonb ? 'since' AND (cancels > 0 OR doubt::jsonb ? 'doubtful')`

// notPausedSQL says that the key of the message p of the queue q is not paused.
const notPausedSQL = `(SELECT true FROM sluice.paused_key WHERE queue_id = q.id AND key = p.key) IS NULL`

// FirstFailing returns, for each device that has one, the first message that waits there after an outage or a doubtful
// failure. It skips messages of paused keys, and examines at most [lookAhead] messages for each device.
func FirstFailing(ctx context.Context, db *repository.DB, devices []DeviceAddress) ([]record.Summary, error) {
	if len(devices) == 0 {
		return nil, nil
	}
	// The device is compared as a range and not with =, so that only the index pending_failing can give the order.
	rows, _ := db.Console.Query(ctx, `
		SELECT `+summaryColumns+` FROM unnest($1::int[], $2::text[]) AS u (queue_id, device),
		LATERAL (SELECT * FROM sluice.queue WHERE id = u.queue_id OFFSET 0) q,
		LATERAL (
			SELECT id FROM (
				SELECT id, key FROM sluice.pending
				WHERE queue_id = q.id AND device >= u.device AND device <= u.device AND `+failingSQL+` ORDER BY device, id LIMIT $3) p
			WHERE `+notPausedSQL+` LIMIT 1) f,
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = q.id AND id = f.id OFFSET 0) m, LATERAL `+fragment.ProgressRowSQL+` s`,
		pg.Column(devices, func(d DeviceAddress) record.QueueID { return d.Queue }),
		pg.Column(devices, func(d DeviceAddress) string { return d.Device }), lookAhead)
	return collectSummaries(rows)
}

// OtherMessages says which other messages are queued besides a given one. Messages of paused keys do not count.
type OtherMessages struct {
	// Any says that there is another message. Later says that one came after the given message, and LaterOfKey that
	// such a message has the same key.
	Any, Later, LaterOfKey bool
}

// ReadOtherMessages returns the [OtherMessages] of the message with this id and key. It examines up to [lookAhead] messages for each
// answer.
func ReadOtherMessages(ctx context.Context, db *repository.DB, queue record.QueueID, id int64, key string) (o OtherMessages, err error) {
	later := fragment.Waiting{Queue: `$1`, Columns: `id, key`, Above: `$2`, Where: `NOT delayed`, Limit: `$4`}
	laterOfKey := fragment.Waiting{Queue: `$1`, Columns: `id, delayed`, Above: `$2`, Key: `$3`, Limit: `$4`}
	err = db.Console.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM `+fragment.QueuedSQL(`$1`, `id, key`, `$4`)+` p WHERE p.id <> $2 AND `+notPausedSQL+`),
		       EXISTS (SELECT FROM `+later.SQL()+` p WHERE `+notPausedSQL+`),
		       EXISTS (SELECT FROM `+laterOfKey.SQL()+` p WHERE NOT delayed)
		FROM sluice.queue q WHERE id = $1`, int32(queue), id, key, lookAhead).Scan(&o.Any, &o.Later, &o.LaterOfKey)
	return o, err
}

// A Failure is an errored message, with the start of its reason.
type Failure struct {
	ID             int64
	Device, Reason string
	At             time.Time
}

// Failures calls each with a queue's newest errored messages whose ids are less than below. A below of 0 is no limit.
func Failures(ctx context.Context, db *repository.DB, queue record.QueueID, below int64, limit int, each func(Failure)) error {
	if below == 0 {
		below = math.MaxInt64
	}
	rows, _ := db.Console.Query(ctx, `
		SELECT s.id, sluice.device_name(q.device_names, `+failedAtSQL(`(SELECT source FROM sluice.message WHERE queue_id = $1 AND id = s.id)`)+`),
		       CASE WHEN s.reason <> '' AND s.id <= q.unreviewed THEN `+fragment.UnreviewedReasonSQL+` ELSE left(s.reason, $4) END, s.settled_at
		FROM sluice.queue q, LATERAL (
			SELECT id, device, reason, settled_at FROM sluice.outcome
			WHERE state = 'errored' AND queue_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3) s
		WHERE q.id = $1`, int32(queue), below, limit, cause.MaxReasonBytes)
	var f Failure
	_, err := pgx.ForEachRow(rows, []any{&f.ID, &f.Device, &f.Reason, &f.At}, func() error {
		each(f)
		return nil
	})
	return err
}
