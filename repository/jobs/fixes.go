package jobs

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/search"
)

// withFixesInPlace takes a step that was picked by id, and returns it in the order in which its messages run. A fix
// belongs to the step that covers its position, and not to the one that covers its id. size is the most messages to take.
func (s Step) withFixesInPlace(ctx context.Context, db *repository.DB, newest int64, size int) (Step, error) {
	j := s.job
	fixes, end, err := search.FixesOfStep(ctx, db.Work, j.QueueID, j.Cursor, s.cursor, stepMessages)
	if err != nil {
		return s, err
	}
	s.cursor = end
	all, err := selectedFixes(ctx, db, j, fixes, newest)
	if err != nil {
		return s, err
	}
	rows, _ := db.Work.Query(ctx, `
		SELECT id, id FROM unnest($2::bigint[]) AS u (id)
		WHERE id <= $3 AND (SELECT fix_position FROM sluice.message WHERE queue_id = $1 AND id = u.id) IS NULL`,
		int32(j.QueueID), s.ids, cmp.Or(s.cursor, math.MaxInt64))
	all, err = pgx.AppendRows(all, rows, pgx.RowToStructByPos[search.Placed])
	if err != nil {
		return s, err
	}

	slices.SortFunc(all, func(a, b search.Placed) int {
		return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.ID, b.ID))
	})
	s.ids = pg.Column(all, func(m search.Placed) int64 { return m.ID })
	s.positions = pg.Column(all, func(m search.Placed) int64 { return m.Position })
	if len(all) > size {
		return s.through(s.positions[size-1]), nil
	}
	return s, nil
}

// selectedFixes returns those of the fixes that the job acts on.
func selectedFixes(ctx context.Context, db *repository.DB, j *record.Job, fixes []search.Placed, newest int64) ([]search.Placed, error) {
	selected := j.IDs
	if j.IDs == nil && len(fixes) > 0 {
		ids := pg.Column(fixes, func(m search.Placed) int64 { return m.ID })
		matches, err := search.Matching(ctx, db.Work, j.QueueID, ids, j.Filter)
		if err != nil {
			return nil, err
		}
		selected = takenIDs(j, matches, newest)
		slices.Sort(selected)
	}
	return slices.DeleteFunc(fixes, func(m search.Placed) bool {
		_, found := slices.BinarySearch(selected, m.ID)
		return !found
	}), nil
}
