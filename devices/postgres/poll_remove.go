package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A removal runs after_store for the stored rows of one page, within the page's transaction.
type removal struct {
	*poller
	conn *pgx.Conn
	// refused has the error for each id that the database has refused to remove.
	refused map[string]error
}

// An afterStoreError comes from after_store, and not from the query.
type afterStoreError struct{ error }

func (e afterStoreError) Unwrap() error { return e.error }

// run removes the rows. It checks that the ids name no other row, which would be
// lost, and that the rows are gone afterwards, because they would be stored again.
func (r *removal) run(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	before, err := r.countInQuery(ctx, ids)
	if err != nil {
		return err
	}
	if before > len(ids) {
		return r.notUniqueError(len(ids), before)
	}
	if err := r.remove(ctx, ids); err != nil {
		return err
	}
	left, err := r.countInQuery(ctx, ids)
	if err == nil && left > len(r.refused) {
		return errors.New("the query still gives rows for which after_store has run: that must delete them, or change them so that the query leaves them out")
	}
	return err
}

func (r *removal) notUniqueError(ids, rows int) error {
	return fmt.Errorf("%d values of the column %s name %d rows, so after_store would remove rows that are not stored: id must be unique in the table", ids, r.ID, rows)
}

// remove runs the statement. If a constraint or a trigger refuses it, remove halves the ids until it has found the rows at fault.
func (r *removal) remove(ctx context.Context, ids []string) error {
	if err := r.exec(ctx, r.conn, "SAVEPOINT removal"); err != nil {
		return err
	}
	result := r.runStatement(ctx, r.conn, r.AfterStore, nil, arrayOf(ids))
	refusal, isRefused := errors.AsType[*pgconn.PgError](result.Err)
	isRowsFault := isRefused && (strings.HasPrefix(refusal.Code, "23") || refusal.Code == "P0001")
	switch {
	case result.Err == nil && result.CommandTag.RowsAffected() > int64(len(ids)):
		return r.notUniqueError(len(ids), int(result.CommandTag.RowsAffected()))
	case result.Err == nil:
		return nil
	case !isRowsFault:
		return afterStoreError{result.Err}
	}
	if err := r.exec(ctx, r.conn, "ROLLBACK TO removal; RELEASE removal"); err != nil {
		return err
	}
	if len(ids) == 1 {
		r.refused[ids[0]] = fmt.Errorf("the row %.60q is stored, and stays in the outbox: after_store: %w", ids[0], explain(result.Err))
		return nil
	}
	half := len(ids) / 2
	if err := r.remove(ctx, ids[:half]); err != nil {
		return err
	}
	return r.remove(ctx, ids[half:])
}

// countInQuery counts the rows with the ids that the query would give without its LIMIT.
func (r *removal) countInQuery(ctx context.Context, ids []string) (int, error) {
	sql := fmt.Sprintf("SELECT count(*) FROM (%s) q WHERE %s = ANY ($1)", r.query.unordered, column(r.shape.key[0]))
	values, err := r.firstRow(ctx, r.conn, sql, arrayOf(ids))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(values[0]))
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayOf returns the text of an SQL array, which the server converts to the type of the id.
func arrayOf(ids []string) string {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = `"` + arrayEscaper.Replace(id) + `"`
	}
	return "{" + strings.Join(quoted, ",") + "}"
}
