package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// auditStep is the most entries that one page of the audit log examines.
const auditStep = 5000

// An AuditEntry says who did what.
type AuditEntry struct {
	Place
	Actor, Token, Address, Action, Path, Detail, Outcome string
}

// AddAudit stores an entry. Unless it is urgent it does not wait for the disk:
// it gets there with the next commit, such as that of the change that it announces.
func (db *DB) AddAudit(ctx context.Context, e AuditEntry, urgent bool) (Place, error) {
	return oneRow[Place](db.desk.Query(ctx, `
		INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome)
		SELECT $1, $2, $3, $4, left($5, 500), left($6, 1000), $7
		WHERE CASE WHEN $8 THEN true ELSE set_config('synchronous_commit', 'off', true) IS NOT NULL END RETURNING at, id`,
		text(e.Actor), e.Token, text(e.Address), e.Action, text(e.Path), text(e.Detail), e.Outcome, urgent))
}

// ConcludeAudit gives an entry its detail and outcome, without waiting for the disk.
func (db *DB) ConcludeAudit(ctx context.Context, p Place, detail, outcome string) error {
	return db.desk.exec(ctx, `
		UPDATE sluice.audit SET detail = left($3, 1000), outcome = $4 WHERE at = $1 AND id = $2
		RETURNING set_config('synchronous_commit', 'off', true)`, p.At, p.ID, text(detail), outcome)
}

// An AuditFilter picks entries. An empty field picks all.
type AuditFilter struct {
	Actor, Action, Outcome string
	// About is a part of the path, the detail or the address, in any letter case.
	About string
}

// Audit returns up to limit entries from before a place, the newest first.
// next is where to go on, and zero at the end.
func (db *DB) Audit(ctx context.Context, f AuditFilter, before Place, limit int) (entries []AuditEntry, next Place, err error) {
	// With an equality the first column would drop out of the order, and the primary key would do as well as its index.
	indexed, order := "(at, id) < ($1, $2)", ""
	if f.Actor != "" {
		indexed, order = "actor >= $3 AND (actor, at, id) < ($3, $1, $2)", "actor DESC, "
	} else if f.Action != "" {
		indexed, order = "action >= $4 AND (action, at, id) < ($4, $1, $2)", "action DESC, "
	}
	rows, _ := db.desk.Query(ctx, `
		SELECT at, id, actor, token, address, action, path, detail, outcome, fits, last FROM (
			SELECT *, row_number() OVER () = $7 AS last, $3::text IN ('', actor) AND $4::text IN ('', action) AND $5::text IN ('', outcome)
				AND strpos(lower(concat_ws(' ', path, detail, address)), lower($6)) > 0 AS fits
			FROM (SELECT * FROM sluice.audit WHERE `+indexed+` ORDER BY `+order+`at DESC, id DESC LIMIT $7) examined) judged
		WHERE fits OR last LIMIT $8`,
		before.At, before.ID, text(f.Actor), text(f.Action), text(f.Outcome), text(f.About), auditStep, limit+1)
	var e AuditEntry
	var fits, last bool
	_, err = pgx.ForEachRow(rows, []any{&e.At, &e.ID, &e.Actor, &e.Token, &e.Address, &e.Action, &e.Path, &e.Detail, &e.Outcome, &fits, &last}, func() error {
		if len(entries) == limit {
			next = entries[limit-1].Place
			return nil
		}
		if fits {
			entries = append(entries, e)
		}
		if last {
			next = e.Place
		}
		return nil
	})
	return entries, next, err
}

// AuditActions returns the actions that the log holds.
func (db *DB) AuditActions(ctx context.Context) ([]string, error) {
	return db.distinct(ctx, "sluice.audit", "action")
}

// SweepAuditStep deletes some entries from before the cutoff, and reports whether more may be left.
func (db *DB) SweepAuditStep(ctx context.Context, cutoff time.Time) (more bool, err error) {
	return db.sweepLog(ctx, "sluice.audit", cutoff)
}
