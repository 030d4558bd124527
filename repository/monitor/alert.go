package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const alertsSQL = `
	SELECT a.queue_id, a.name, q.channel, q.name, a.serial, a.condition, a.active_at, a.turning_at, a.opened_at, a.id, a.summary, a.told
	FROM sluice.alert a, LATERAL (SELECT * FROM sluice.queue WHERE id = a.queue_id OFFSET 0) q`

func scanAlert(row pgx.CollectableRow) (a telemetry.Alert, err error) {
	var turning, opened *time.Time
	err = row.Scan(&a.QueueID, &a.Name, &a.Channel, &a.Queue, &a.Serial, &a.Condition, &a.ActiveAt, &turning, &opened, &a.ID,
		&a.Summary, &a.Notified)
	a.PendingSince = pg.TimeOrZero(turning)
	a.OpenedAt = pg.TimeOrZero(opened)
	return a, err
}

// OpenAlerts lists the alerts that are open, the newest first.
func OpenAlerts(ctx context.Context, db *repository.DB) ([]telemetry.Alert, error) {
	rows, _ := db.Console.Query(ctx, alertsSQL+` WHERE a.opened_at IS NOT NULL ORDER BY a.opened_at DESC, a.queue_id, a.name`)
	return pgx.CollectRows(rows, scanAlert)
}

// An AlertChange is an alert's next state, with the serial that the alert had when it was read, and any notice about
// the change.
type AlertChange struct {
	telemetry.Alert
	// Gone says that the rule no longer exists.
	Gone bool `json:"gone"`
	// Notice is sent to each destination in To.
	Notice string   `json:"notice"`
	To     []string `json:"to"`
}

// ChangeAlerts stores changes and their notices in one transaction, and returns the alerts that it changed. It skips
// an alert that has changed since it was read, or whose queue now has another owner.
func ChangeAlerts(ctx context.Context, db *repository.DB, changes []AlertChange) (map[telemetry.AlertKey]bool, error) {
	changed := map[telemetry.AlertKey]bool{}
	var key telemetry.AlertKey
	var batch pgx.Batch
	pg.AddQuery(&batch, `
		WITH c AS (
			SELECT * FROM jsonb_to_recordset($2) AS c (queue_id int, name text, serial bigint, condition text, active_at timestamptz,
				turning_at timestamptz, opened_at timestamptz, id text, summary text, told text[], gone boolean, notice text, "to" text[])),
		kept AS (
			INSERT INTO sluice.alert AS a (queue_id, name, serial, condition, active_at, turning_at, opened_at, id, summary, told)
			SELECT queue_id, name, serial + 1, condition, active_at, turning_at, opened_at, id, summary, told FROM c
			WHERE NOT gone AND (SELECT owner FROM sluice.queue WHERE id = c.queue_id) = $1
			ON CONFLICT (queue_id, name) DO UPDATE SET serial = excluded.serial, condition = excluded.condition,
				active_at = excluded.active_at, turning_at = excluded.turning_at, opened_at = excluded.opened_at,
				id = excluded.id, summary = excluded.summary, told = excluded.told
			WHERE a.serial = excluded.serial - 1 RETURNING queue_id, name),
		dropped AS (
			DELETE FROM sluice.alert a USING c WHERE c.gone AND (a.queue_id, a.name, a.serial) = (c.queue_id, c.name, c.serial)
			RETURNING a.queue_id, a.name),
		changed AS (TABLE kept UNION ALL TABLE dropped),
		noticed AS (
			INSERT INTO sluice.notice (queue_id, destination, content)
			SELECT queue_id, unnest("to"), notice FROM c WHERE notice <> '' AND (queue_id, name) IN (TABLE changed))
		TABLE changed`, []any{db.NodeID, changes}, []any{&key.QueueID, &key.Name}, func() { changed[key] = true })
	if err := db.Send(ctx, &batch); err != nil {
		return nil, err
	}
	return changed, nil
}
