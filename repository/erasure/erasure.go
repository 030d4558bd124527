package erasure

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// selectSQL reads erasures without their values.
const selectSQL = `SELECT id, field, waiting, asked_by, created_at, finished_at, position, obstacle, result FROM sluice.erasure `

func scanErasure(row pgx.CollectableRow) (e record.Erasure, err error) {
	var finished *time.Time
	var at position
	var obstacle string
	err = row.Scan(&e.ID, &e.Field, &e.Waiting, &e.By, &e.CreatedAt, &finished, &at, &obstacle, &e.ErasureResult)
	e.FinishedAt = pg.TimeOrZero(finished)
	if finished == nil {
		e.Activity = cmp.Or(obstacle, at.Phase.activity())
	}
	return e, err
}

// Create stores a request as a new erasure, and returns its id. If the same request is running, or was sent with
// the same token before, it returns that erasure's id. The token must be random, or empty.
func Create(ctx context.Context, db *repository.DB, r Request, token string) (id int64, err error) {
	var digest []byte
	if token != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t", token, r.Field, r.folded, r.Waiting))
		digest = sum[:]
	}
	for {
		err = db.Console.QueryRow(ctx, `
			WITH earlier AS (
				SELECT id FROM sluice.erasure WHERE token = $5
				UNION ALL
				SELECT id FROM sluice.erasure WHERE field = $1 AND value = $2 AND waiting = $3 AND finished_at IS NULL),
			added AS (
				INSERT INTO sluice.erasure (field, value, waiting, asked_by, token, spellings, audit_entry, others)
				SELECT $1, $2, $3, $4, $5, $6, $7, $8 WHERE NOT EXISTS (SELECT FROM earlier) ON CONFLICT DO NOTHING RETURNING id)
			SELECT id FROM earlier UNION ALL SELECT id FROM added LIMIT 1`,
			r.Field, r.folded, r.Waiting, record.ValidText(r.By), digest, r.spellings, r.AuditEntry, r.others).Scan(&id)
		// There is no row if the same request was committed while the statement ran. The next try sees it.
		if !errors.Is(err, pgx.ErrNoRows) {
			return id, err
		}
	}
}

// Get returns one erasure, or [repository.ErrNotFound].
func Get(ctx context.Context, db *repository.DB, id int64) (record.Erasure, error) {
	rows, _ := db.Console.Query(ctx, selectSQL+`WHERE id = $1`, id)
	e, err := pgx.CollectOneRow(rows, scanErasure)
	return e, repository.MapNoRows(err)
}

// List returns the newest erasures whose ids are less than below. A below of 0 is no limit.
func List(ctx context.Context, db *repository.DB, below int64, limit int) ([]record.Erasure, error) {
	rows, _ := db.Console.Query(ctx, selectSQL+`WHERE id < $1 ORDER BY id DESC LIMIT $2`, cmp.Or(below, math.MaxInt64), limit)
	return pgx.CollectRows(rows, scanErasure)
}

// DeclaredFields returns the sorted names of the fields that any queue declares, orphaned queues included.
func DeclaredFields(ctx context.Context, db *repository.DB) ([]string, error) {
	rows, _ := db.Console.Query(ctx, `SELECT DISTINCT unnest(fields) FROM sluice.queue ORDER BY 1`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// HasMatch reports whether any stored message has the request's value in its field.
func HasMatch(ctx context.Context, db *repository.DB, r Request) (bool, error) {
	found, err := lookUp(ctx, db.Console, r, address{}, 1)
	return len(found) > 0, err
}
