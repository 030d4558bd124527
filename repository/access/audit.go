package access

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// entriesPerScan is the most entries that one call of [AuditEntries] examines.
const entriesPerScan = 5000

// AddAudit stores an entry. Unless it is urgent, it does not wait for the disk. The entry then becomes durable with
// the next commit, such as that of the change that it describes.
func AddAudit(ctx context.Context, db *repository.DB, e account.AuditEntry, urgent bool) (record.LogPosition, error) {
	return oneRow[record.LogPosition](db.Console.Query(ctx, `
		INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome)
		SELECT $1, $2, $3, $4, left($5, 500), left($6, 1000), $7
		WHERE CASE WHEN $8 THEN true ELSE set_config('synchronous_commit', 'off', true) IS NOT NULL END RETURNING at, id`,
		record.ValidText(e.Actor), e.Token, record.ValidText(e.Address), e.Action, record.ValidText(e.Path), record.ValidText(e.Detail),
		e.Outcome, urgent))
}

// FinishAudit sets an entry's detail and outcome, without waiting for the disk.
func FinishAudit(ctx context.Context, db *repository.DB, p record.LogPosition, detail, outcome string) error {
	return db.Console.Exec(ctx, `
		UPDATE sluice.audit SET detail = left($3, 1000), outcome = $4 WHERE at = $1 AND id = $2
		RETURNING set_config('synchronous_commit', 'off', true)`, p.At, p.ID, record.ValidText(detail), outcome)
}

// AuditEntries returns up to limit entries from before a position, the newest first. next is the position from which to
// continue, or zero at the end.
func AuditEntries(
	ctx context.Context, db *repository.DB, f account.AuditFilter, before record.LogPosition, limit int,
) (entries []account.AuditEntry, next record.LogPosition, err error) {
	// The first column of each index is compared as a range and not with =. It then stays part of the sort order, so
	// the planner cannot use the primary key instead.
	indexed := "(at, id) < ($1, $2)"
	order := ""
	if f.Actor != "" {
		indexed = "actor >= $3 AND (actor, at, id) < ($3, $1, $2)"
		order = "actor DESC, "
	} else if f.Action != "" {
		indexed = "action >= $4 AND (action, at, id) < ($4, $1, $2)"
		order = "action DESC, "
	}
	// The last row examined is returned even if it does not fit, since it gives the next position.
	rows, _ := db.Console.Query(ctx, `
		SELECT at, id, actor, token, address, action, path, detail, outcome, fits, last FROM (
			SELECT *, row_number() OVER () = $7 AS last, $3::text IN ('', actor) AND $4::text IN ('', action) AND $5::text IN ('', outcome)
				AND strpos(lower(concat_ws(' ', path, detail, address)), lower($6)) > 0 AS fits
			FROM (SELECT * FROM sluice.audit WHERE `+indexed+` ORDER BY `+order+`at DESC, id DESC LIMIT $7) examined) judged
		WHERE fits OR last LIMIT $8`,
		before.At, before.ID, record.ValidText(f.Actor), record.ValidText(f.Action), record.ValidText(f.Outcome),
		record.ValidText(f.About), entriesPerScan, limit+1)
	var e account.AuditEntry
	var fits, last bool
	targets := []any{&e.At, &e.ID, &e.Actor, &e.Token, &e.Address, &e.Action, &e.Path, &e.Detail, &e.Outcome, &fits, &last}
	_, err = pgx.ForEachRow(rows, targets, func() error {
		if len(entries) == limit {
			next = entries[limit-1].LogPosition
			return nil
		}
		if fits {
			entries = append(entries, e)
		}
		if last {
			next = e.LogPosition
		}
		return nil
	})
	return entries, next, err
}

// AuditActions returns the actions that occur in the audit log.
func AuditActions(ctx context.Context, db *repository.DB) ([]string, error) {
	return db.DistinctValues(ctx, "sluice.audit", "action")
}

// SweepAuditStep deletes some entries from before the cutoff, and reports whether more may be left.
func SweepAuditStep(ctx context.Context, db *repository.DB, cutoff time.Time) (more bool, err error) {
	return db.SweepLog(ctx, "sluice.audit", cutoff)
}
