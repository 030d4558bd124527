package repository_test

import (
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

func TestOnlyItsOwnDescendantsDecideWhetherASourceIDIsDropped(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	exec(t, conn, `
		WITH m (id, trace, parent, source_id, state) AS (VALUES
			(1, 'a', 0, 'filtered', 'filtered'), (2, 'a', 0, 'processed', 'processed'), (3, 'a', 0, 'errored', 'errored'),
			(4, 'a', 0, 'shelved later', 'processed'), (5, 'a', 4, '', 'processed'), (6, 'a', 5, '', 'shelved'),
			(7, 'a', 0, 'partly open', 'processed'), (8, 'a', 7, '', 'filtered'), (9, 'a', 7, '', 'processed'), (10, 'a', 9, '', 'errored'),
			(11, 'b', 0, 'open beyond a purge', 'processed'), (12, 'b', 11, '', 'filtered'), (14, 'b', 13, '', 'errored'),
			(16, 'c', 0, 'after a purged arrival', 'processed'), (17, 'c', 15, '', 'filtered'),
			(18, 'd', 0, 'before a purged arrival', 'processed'), (20, 'd', 19, '', 'filtered'),
			(21, 'e', 0, 'dropped beside a purge', 'processed'), (23, 'e', 21, '', 'filtered'), (24, 'e', 22, '', 'filtered')),
		message AS (
			INSERT INTO sluice.message (id, received_at, trace_id, queue_id, size, key, source, source_id, fields, meta,
			  parent_id, hops, ahead)
			SELECT id, now(), repeat(trace, 32)::uuid, 1, 0, '', CASE WHEN parent = 0 THEN 'in' ELSE '' END, source_id, '', '{}', parent,
			       0, false FROM m),
		arrival AS (
			INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id) SELECT id, 'infinity', 1, 'in', source_id
			FROM m WHERE parent = 0)
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
		SELECT id, 1, state::sluice.state, 1, 1, 0, 0, '', '', '' FROM m`)
	got, err := devicestate.DroppedSourceIDs(t.Context(), db, 1, "in", []string{
		"filtered", "processed", "errored", "shelved later", "partly open", "unknown",
		"open beyond a purge", "after a purged arrival", "before a purged arrival", "dropped beside a purge",
	})
	if want := []string{"dropped beside a purge", "filtered", "shelved later"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}
