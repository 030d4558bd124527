package messages

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// maxRunBytes limits the histories of a run, because reading one of them reads all.
const maxRunBytes = 32 << 10

// A run is the messages that share a row in outcome. They have consecutive ids, and differ only in their histories.
type run []*Settlement

func (r run) last() *Settlement { return r[len(r)-1] }

func (r run) history() string {
	return strings.Join(pg.Column(r, func(s *Settlement) string { return s.History }), fragment.HistorySeparator)
}

// runsOf divides into runs those of the settlements whose messages wait no longer.
func runsOf(all []*Settlement) (runs []run) {
	ended := slices.DeleteFunc(slices.Clone(all), func(s *Settlement) bool { return s.State.Waits() })
	slices.SortFunc(ended, func(a, b *Settlement) int { return cmp.Compare(a.Ref.ID, b.Ref.ID) })
	for len(ended) > 0 {
		n := 1
		size := len(ended[0].History)
		for n < min(len(ended), fragment.MaxRun) && ended[n].continues(ended[n-1]) {
			size += len(ended[n].History)
			if size > maxRunBytes {
				break
			}
			n++
		}
		runs = append(runs, ended[:n])
		ended = ended[n:]
	}
	return runs
}

// continues reports whether a message may follow another in a run.
func (s *Settlement) continues(previous *Settlement) bool {
	sameCounters := s.Ref.Version == previous.Ref.Version && s.Attempts == previous.Attempts && s.Requeues == previous.Requeues
	sameResult := s.State == previous.State && s.Device == previous.Device && s.Reason == previous.Reason
	return s.Ref.ID == previous.Ref.ID+1 && sameCounters && sameResult && s.mayShareRow() && previous.mayShareRow()
}

func (s *Settlement) mayShareRow() bool {
	return (s.State == record.Processed || s.State == record.Filtered) && !s.Changed() && s.FullSize == 0
}

// heldKey returns the column outcome.held_key, which is null unless the message holds its key.
func (s *Settlement) heldKey() *string {
	if !s.HoldsKey {
		return nil
	}
	return &s.Ref.Key
}

// unpackSQL locks the runs that have any of the messages $2 of the queue $1. It gives each message of those runs a
// row of its own, unless the set of ids $3 has the whole run.
//
// If another transaction unpacks one of the runs first, this statement waits for it, and the next one sees the new rows.
const unpackSQL = `
	WITH locked AS MATERIALIZED (
		SELECT ctid AS place, id, earlier FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT o.place FROM (SELECT $1::int AS queue_id, unnest($2::bigint[]) AS id) m, LATERAL ` + fragment.RunOfSQL + ` o
			WHERE o.earlier > 0))
		FOR UPDATE),
	runs AS (
		DELETE FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT place FROM locked WHERE NOT int8range(id - earlier, id + 1) <@ $3::int8multirange))
		RETURNING *)
	INSERT INTO sluice.outcome (id, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, history)
	SELECT id - earlier + h.nth - 1, $1, settled_at, state, turn, attempts, resends, 0, device, reason, h.history
	FROM runs, string_to_table(history, ` + fragment.HistorySeparatorSQL + `) WITH ORDINALITY AS h (history, nth)`

// AddUnpack adds the statement that gives messages rows of their own in outcome, if they are in runs.
// It must come before a statement that changes the outcome of a processed or filtered message.
func AddUnpack(batch *pgx.Batch, queue record.QueueID, ids []int64) {
	batch.Queue(unpackSQL, int32(queue), ids, setOf(nil))
}
