package messages

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// putBackSQL inserts the next row in pending for each message of the queue $1 that still waits after its attempt. $2
// to $25 are arrays, with the columns from id to woke_at.
const putBackSQL = `
	INSERT INTO sluice.pending (queue_id, tried_at, id, turn, size, key, delayed, woken, due_at,
		attempts, resends, failures, cancels, device, reason, history, meta, body, since, meta_size, order_rule, doubt,
		fix_position, pace_job, pace_gap, woke_at)
	SELECT $1, now(), unnest($2::bigint[]), unnest($3::int[]), unnest($4::int[]), unnest($5::text[]), unnest($6::bool[]),
	       unnest($7::bool[]), unnest($8::timestamptz[]), unnest($9::int[]), unnest($10::int[]), unnest($11::int[]),
	       unnest($12::int[]), unnest($13::text[]), unnest($14::text[]), unnest($15::text[]),
	       nullif(unnest($16::text[]), ''), unnest($17::bytea[]), unnest($18::timestamptz[]), unnest($19::int[]), unnest($20::int[]),
	       nullif(unnest($21::text[]), ''),
	       nullif(unnest($22::bigint[]), 0), nullif(unnest($23::bigint[]), 0), nullif(unnest($24::bigint[]), 0),
	       unnest($25::timestamptz[])`

// addPutBack adds [putBackSQL], if any of the messages still waits.
func addPutBack(batch *pgx.Batch, queue record.QueueID, all []*Settlement) {
	var rows []*Settlement
	for _, s := range all {
		if s.State.Waits() {
			rows = append(rows, s)
		}
	}
	if rows == nil {
		return
	}
	batch.Queue(putBackSQL, int32(queue),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.Version + 1 }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.Size }),
		pg.Column(rows, func(s *Settlement) string { return s.Ref.Key }),
		pg.Column(rows, func(s *Settlement) bool { return s.State == record.Delayed }),
		pg.Column(rows, func(s *Settlement) bool { return s.WasDelayed }),
		pg.Column(rows, func(s *Settlement) *time.Time { return pg.NullTime(s.DueAt) }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Attempts }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Requeues }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Failures }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Cancels }),
		pg.Column(rows, func(s *Settlement) string { return s.Device }),
		pg.Column(rows, func(s *Settlement) string { return record.ValidText(s.Reason) }),
		pg.Column(rows, func(s *Settlement) string { return s.History }),
		pg.Column(rows, func(s *Settlement) string { return s.FinalMeta }),
		pg.Column(rows, func(s *Settlement) []byte { return s.FinalBody }),
		pg.Column(rows, func(s *Settlement) time.Time { return s.QueuedAt }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.MetaSize }),
		pg.Column(rows, func(s *Settlement) int32 { return int32(s.Ref.OrderRule) }),
		pg.Column(rows, func(s *Settlement) string { return s.Doubt.Encode() }),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.FixPosition }),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.Pace.Job }),
		pg.Column(rows, func(s *Settlement) int64 { return int64(s.Ref.Pace.Gap) }),
		pg.Column(rows, func(s *Settlement) *time.Time { return pg.NullTime(s.WokeAt) }))
}
