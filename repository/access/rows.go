package access

import (
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const codeNotUnique = "23505"

// oneRow reads a query's only row into a struct's fields, in order.
// No row is [repository.ErrNotFound], and a conflict with a unique index is [repository.ErrNameTaken].
func oneRow[T any](rows pgx.Rows, _ error) (T, error) {
	value, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
	if pg.HasCode(err, codeNotUnique) {
		return value, repository.ErrNameTaken
	}
	return value, repository.MapNoRows(err)
}
