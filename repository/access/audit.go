package access

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// addMessagesSQL adds the rows of a query named used, with the columns use and id, to the entry in a query named entry.
// The table audit_message has the ids in blocks of 1,024, each as a bit string.
const addMessagesSQL = `
	INSERT INTO sluice.audit_message AS stored (at, entry_id, use, block, ids)
	SELECT entry.at, entry.id, used.use, used.id / 1024, bit_or(B'1'::bit(1024) >> (used.id % 1024)::int)
	FROM entry, used GROUP BY 1, 2, 3, 4
	ON CONFLICT (at, entry_id, use, block) DO UPDATE SET ids = stored.ids | excluded.ids
	WHERE stored.ids | excluded.ids <> stored.ids`

// extendSQL begins a statement that adds to the entry at the time $1 with the id $2. It updates the entry's own row at
// most once a second.
const extendSQL = `
	WITH entry (at, id) AS (SELECT $1::timestamptz, $2::bigint),
	extended AS (
		UPDATE sluice.audit SET last_at = now() WHERE at = $1 AND id = $2 AND coalesce(last_at, at) < now() - interval '1 second'),`

// AddAudit stores an entry with its messages. Unless it is urgent, it does not wait for the disk. The entry then
// becomes durable with the next commit, such as that of the change that it describes.
func AddAudit(
	ctx context.Context, db *repository.DB, e account.AuditEntry, messages account.MessageUses, urgent bool,
) (record.LogPosition, error) {
	uses, ids := useColumns(messages)
	return oneRow[record.LogPosition](db.Console.Query(ctx, `
		WITH entry AS (
			INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome)
			VALUES ($1, $2, $3, $4, left($5, 500), left($6, 1000), $7) RETURNING at, id),
		used (use, id) AS (SELECT * FROM unnest($9::text[], $10::bigint[])),
		added AS (`+addMessagesSQL+`)
		SELECT at, id FROM entry WHERE CASE WHEN $8 THEN true ELSE set_config('synchronous_commit', 'off', true) IS NOT NULL END`,
		record.ValidText(e.Actor), e.Token, record.ValidText(e.Address), e.Action, record.ValidText(e.Path), record.ValidText(e.Detail),
		e.Outcome, urgent, uses, ids))
}

// ExtendAudit adds messages to an entry, and extends its period to now. urgent is as for [AddAudit].
func ExtendAudit(ctx context.Context, db *repository.DB, p record.LogPosition, messages account.MessageUses, urgent bool) error {
	uses, ids := useColumns(messages)
	return db.Console.Exec(ctx, extendSQL+`
		used (use, id) AS (SELECT * FROM unnest($3::text[], $4::bigint[])),
		added AS (`+addMessagesSQL+`)
		SELECT CASE WHEN NOT $5 THEN set_config('synchronous_commit', 'off', true) END`, p.At, p.ID, uses, ids, urgent)
}

func useColumns(messages account.MessageUses) (uses []string, ids []int64) {
	for use, list := range messages {
		for _, id := range list {
			uses = append(uses, string(use))
			ids = append(ids, id)
		}
	}
	return uses, ids
}

// AddAuditMessages is [ExtendAudit] as part of the commit that changes the messages. It does nothing for the zero position.
func AddAuditMessages(batch *pgx.Batch, p record.LogPosition, use account.Use, ids []int64) {
	if p.ID == 0 || len(ids) == 0 {
		return
	}
	batch.Queue(extendSQL+`used (use, id) AS (SELECT $3::text, unnest($4::bigint[]))`+addMessagesSQL, p.At, p.ID, string(use), ids)
}

// AddAuditCopies is [AddAuditMessages] for copies that the same batch has just stored, whose ids are not known yet.
// parents has the original of each. The batch holds the queue's lock, so they are its newest messages.
func AddAuditCopies(batch *pgx.Batch, p record.LogPosition, queue record.QueueID, parents []int64) {
	if p.ID == 0 || len(parents) == 0 {
		return
	}
	batch.Queue(extendSQL+`
		used (use, id) AS (
			SELECT $3::text, id FROM (
				SELECT id, parent_id FROM sluice.message WHERE queue_id = $4 ORDER BY id DESC LIMIT cardinality($5::bigint[])) newest
			WHERE parent_id = ANY ($5))`+addMessagesSQL, p.At, p.ID, string(account.Created), int32(queue), parents)
}

// AddAuditUnchanged adds the statement that marks the entry of a job that has ended without changing any message.
func AddAuditUnchanged(batch *pgx.Batch, p record.LogPosition) {
	batch.Queue(`UPDATE sluice.audit SET outcome = 'unchanged' WHERE at = $1 AND id = $2`, p.At, p.ID)
}

// FinishAudit sets an entry's detail and outcome, without waiting for the disk. It keeps an outcome that the entry's
// job has already set.
func FinishAudit(ctx context.Context, db *repository.DB, p record.LogPosition, detail, outcome string) error {
	return db.Console.Exec(ctx, `
		UPDATE sluice.audit SET detail = left($3, 1000), outcome = CASE WHEN outcome = 'begun' THEN $4 ELSE outcome END
		WHERE at = $1 AND id = $2
		RETURNING set_config('synchronous_commit', 'off', true)`, p.At, p.ID, record.ValidText(detail), outcome)
}

// SweepAuditStep deletes some entries from before the cutoff, and reports whether more may be left.
func SweepAuditStep(ctx context.Context, db *repository.DB, cutoff time.Time) (more bool, err error) {
	more, err = db.SweepLog(ctx, "sluice.audit", cutoff)
	if more || err != nil {
		return more, err
	}
	return db.SweepLog(ctx, "sluice.audit_message", cutoff)
}
