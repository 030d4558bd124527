package access

import (
	"context"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// entriesPerScan is the most entries that one call of [AuditEntries] examines.
const entriesPerScan = 5000

// AuditEntries returns up to limit entries from before a position, the newest first. next is the position from which to
// continue, or zero at the end. The caller puts the filter's Until into the first position.
func AuditEntries(
	ctx context.Context, db *repository.DB, f account.AuditFilter, before record.LogPosition, limit int,
) (entries []account.AuditEntry, next record.LogPosition, err error) {
	earliest, err := earliestStart(ctx, db, f.Since)
	if err != nil {
		return nil, next, err
	}
	sqsDetail := ""
	if f.SQSMessage != "" {
		sqsDetail = "SQS message " + f.SQSMessage
	}
	// The last row examined is returned even if it does not fit, since it gives the next position.
	rows, _ := db.Console.Query(ctx, `
		SELECT at, id, last_at, actor, token, address, action, path, detail, outcome, fits, last FROM (
			SELECT *, row_number() OVER () = @examined AS last,
				@actor::text IN ('', actor) AND @action::text IN ('', action) AND @outcome::text IN ('', outcome)
				AND @address::text IN ('', address) AND coalesce(last_at, at) >= @since
				AND (NOT only_requested OR @outcome <> '' OR outcome IN ('begun', 'failed'))
				AND (@about::text = '' OR address = lower(@about) OR path || ' ' || detail ~* @pattern) AS fits
			FROM (`+candidatesSQL(f)+` LIMIT @examined) examined) judged
		WHERE fits OR last LIMIT @limit`,
		pgx.NamedArgs{
			"at": before.At, "id": before.ID, "earliest": earliest, "since": f.Since, "examined": entriesPerScan, "limit": limit + 1,
			"actor": record.ValidText(f.Actor), "action": record.ValidText(f.Action), "outcome": f.Outcome, "address": f.Address,
			"message": f.Message, "sqs": sqsDetail, "about": record.ValidText(f.About), "pattern": aboutPattern(f.About),
		})
	var e account.AuditEntry
	var lastAt *time.Time
	var fits, last bool
	targets := []any{&e.At, &e.ID, &lastAt, &e.Actor, &e.Token, &e.Address, &e.Action, &e.Path, &e.Detail, &e.Outcome, &fits, &last}
	_, err = pgx.ForEachRow(rows, targets, func() error {
		if len(entries) == limit {
			next = entries[limit-1].LogPosition
			return nil
		}
		e.LastAt = pg.TimeOrZero(lastAt)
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

// earliestStart returns when the oldest entry began whose period reaches since.
func earliestStart(ctx context.Context, db *repository.DB, since time.Time) (earliest time.Time, err error) {
	if since.IsZero() {
		return since, nil
	}
	err = db.Console.QueryRow(ctx, `SELECT least($1, min(at)) FROM (SELECT at FROM sluice.audit WHERE last_at >= $1 OFFSET 0) extended`,
		since).Scan(&earliest)
	return earliest, err
}

// candidatesSQL returns a query for the entries that may match, the newest first. It uses the filter's most selective index.
func candidatesSQL(f account.AuditFilter) string {
	const entries = `SELECT *, false AS only_requested FROM sluice.audit WHERE `
	// The first column of an index is compared as a range and not with =. It then stays part of the sort order, so
	// the planner cannot use the primary key instead.
	within := func(column, value, id string) string {
		return column + ` >= ` + value + ` AND ` + column + ` <= ` + value + ` AND at >= @earliest` +
			` AND (` + column + `, at, ` + id + `) < (` + value + `, @at, @id)`
	}
	byIndex := func(column, value string) string {
		return within(column, value, "id") + ` ORDER BY ` + column + ` DESC, at DESC, id DESC`
	}
	switch {
	case f.Message != 0:
		return `
			SELECT a.*, m.only_requested FROM (
				SELECT at, entry_id, bool_and(use = 'requested') AS only_requested FROM sluice.audit_message
				WHERE ` + within("block", "@message::bigint / 1024", "entry_id") + ` AND get_bit(ids, (@message % 1024)::int) = 1
				GROUP BY block, at, entry_id ORDER BY block DESC, at DESC, entry_id DESC OFFSET 0) m,
			LATERAL (SELECT * FROM sluice.audit WHERE at = m.at AND id = m.entry_id OFFSET 0) a`
	case f.SQSMessage != "":
		return entries + `action = 'send to SQS' AND ` + byIndex("detail", "@sqs")
	case f.Actor != "":
		return entries + byIndex("actor", "@actor")
	case f.Action != "":
		return entries + byIndex("action", "@action")
	case f.Address != "":
		return entries + byIndex("address", "@address")
	}
	return entries + `at >= @earliest AND (at, id) < (@at, @id) ORDER BY at DESC, id DESC`
}

// aboutPattern returns a regular expression for a text. A digit at either end must not continue a word or a number.
func aboutPattern(text string) string {
	if text == "" {
		return ""
	}
	isDigit := func(c byte) bool { return c >= '0' && c <= '9' }
	pattern := regexp.QuoteMeta(record.ValidText(text))
	if isDigit(text[0]) {
		pattern = `(?<![[:alnum:]])` + pattern
	}
	if isDigit(text[len(text)-1]) {
		pattern += `(?![[:alnum:]])`
	}
	return pattern
}

// AuditActions returns the actions that occur in the audit log.
func AuditActions(ctx context.Context, db *repository.DB) ([]string, error) {
	return db.DistinctValues(ctx, "sluice.audit", "action")
}
