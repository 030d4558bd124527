package messages

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// settleSQL returns the statement that takes queued messages, stores their outcomes and counts them. It gives the queue's
// revision, and fails unless the lease is current and every message is still queued at its version.
//
// $1 and $2 are the lease's queue and epoch, and $3 and $4 the fields of a [settleCheck]. The other parts are select lists:
//
//   - ranges: the arguments of the SQL function take_queued, from firsts to messages
//   - changes: the last three columns for [fragment.TallySQL]
//   - outcomes: the columns of outcome from id to body
//
// PostgreSQL runs the two inserts last, so take_queued does not see them.
// The column turn stores [record.Message.Version], and resends stores [record.Progress.Requeues].
func settleSQL(ranges, changes, outcomes string) string {
	return `
	WITH tally AS (` + fragment.TallySQL(`SELECT 'queued', `+changes, fragment.ByAttempt) + `),
	outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, earlier, history, turn, state, attempts, resends, full_size, device, reason, held_key, meta, body)
		SELECT $1::int, ` + outcomes + `)
	SELECT coalesce(
		(SELECT revision FROM sluice.queue WHERE id = $1 AND epoch = $2 AND contested_id < $3 FOR NO KEY UPDATE),
		sluice.take_queued($1, $2, $4, ` + ranges + `))`
}

var settleManySQL = settleSQL(`$5, $6, $7, $8`, `unnest($9::text[]), unnest($10::int[]), unnest($11::bigint[])`, `
	unnest($12::bigint[]), unnest($13::int[]), unnest($14::text[]), unnest($15::int[]), unnest($16::text[])::sluice.state,
	unnest($17::int[]), unnest($18::int[]), unnest($19::int[]), unnest($20::text[]), unnest($21::text[]), unnest($22::text[]),
	nullif(unnest($23::text[]), ''), unnest($24::bytea[])`)

// settleOneSQL has the statements for a single message that gets an outcome, as in strict order. Without arrays, and with the
// state as a constant, such a commit takes a fifth less time.
var settleOneSQL = map[record.State]string{
	record.Processed: settleOneAs(record.Processed),
	record.Filtered:  settleOneAs(record.Filtered),
	record.Errored:   settleOneAs(record.Errored),
}

func settleOneAs(state record.State) string {
	return settleSQL(`ARRAY[$5::bigint], ARRAY[$5], ARRAY[$6::int], 1`, `'`+string(state)+`', 1, $7::bigint`,
		`$5::bigint, 0, $8, $6::int + 1, '`+string(state)+`', $9, $10, $11, $12, $13, $14, nullif($15, ''), $16`)
}

// addSettle adds a [settleSQL].
func addSettle(batch *pgx.Batch, lease repository.Lease, all []*Settlement, check settleCheck) *pgx.QueuedQuery {
	if s := all[0]; len(all) == 1 && settleOneSQL[s.State] != "" {
		return batch.Queue(settleOneSQL[s.State], int32(lease.Queue), lease.Epoch, check.firstFresh, check.contest,
			s.Ref.ID, s.Ref.Version, int64(s.Ref.Size), s.History,
			s.Attempts, s.Requeues, s.FullSize, s.Device, record.ValidText(s.Reason), s.heldKey(), s.FinalMeta, s.FinalBody)
	}
	ranges := rangesOf(pg.Column(all, func(s *Settlement) idVersion { return idVersion{s.Ref.ID, s.Ref.Version} }))
	states, counts, sizes := countByState(all)
	runs := runsOf(all)
	lasts := pg.Column(runs, run.last)
	return batch.Queue(settleManySQL, int32(lease.Queue), lease.Epoch, check.firstFresh, check.contest,
		ranges.first, ranges.last, ranges.version, int32(len(all)), states, counts, sizes,
		pg.Column(lasts, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(runs, func(r run) int32 { return int32(len(r) - 1) }),
		pg.Column(runs, run.history),
		pg.Column(lasts, func(s *Settlement) int32 { return s.Ref.Version + 1 }),
		pg.Column(lasts, func(s *Settlement) string { return string(s.State) }),
		pg.Column(lasts, func(s *Settlement) int32 { return s.Attempts }),
		pg.Column(lasts, func(s *Settlement) int32 { return s.Requeues }),
		pg.Column(lasts, func(s *Settlement) int32 { return s.FullSize }),
		pg.Column(lasts, func(s *Settlement) string { return s.Device }),
		pg.Column(lasts, func(s *Settlement) string { return record.ValidText(s.Reason) }),
		pg.Column(lasts, (*Settlement).heldKey),
		pg.Column(lasts, func(s *Settlement) string { return s.FinalMeta }),
		pg.Column(lasts, func(s *Settlement) []byte { return s.FinalBody }))
}

// countByState returns the states of the settlements, and for each the number of messages and their total size.
func countByState(all []*Settlement) (states []string, counts []int32, sizes []int64) {
	for _, s := range all {
		i := slices.Index(states, string(s.State))
		if i < 0 {
			i = len(states)
			states = append(states, string(s.State))
			counts = append(counts, 0)
			sizes = append(sizes, 0)
		}
		counts[i]++
		sizes[i] += int64(s.Ref.Size)
	}
	return states, counts, sizes
}
