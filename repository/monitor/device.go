package monitor

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const (
	// FaultHeartbeat is how often a node reports a fault that lasts. The last report shows when a crash ended the fault.
	FaultHeartbeat = 5 * time.Second
	// FaultRenewal is how often a node ends the old faults of devices that work, and calls [PruneDeviceRecords].
	FaultRenewal = time.Minute
	// restartTime is how long a device may be shown as healthy between two faults that count as one.
	restartTime = 30 * time.Second
)

// A DeviceReport is what one node's devices have done since its last report.
type DeviceReport struct {
	// Serial rises with each of a node's reports.
	Serial  int64
	Node    string
	Devices []DeviceChange
}

// A DeviceChange is one device's part of a report. Its texts must be valid for the database.
type DeviceChange struct {
	telemetry.DeviceKey
	telemetry.DeviceResults
	// Fault is the device's present fault on the node, or nil.
	Fault *telemetry.NodeFault `json:"fault,omitempty"`
	// Worked says that the device was without a fault at some time since the last report.
	Worked bool `json:"worked"`
}

// streakEndSQL is the time of the last result in the counts c that ends a streak of the kind s.kind.
const streakEndSQL = `coalesce(CASE WHEN s.kind = 'outages' THEN c.answered_at ELSE c.passed_at END, '-infinity')`

// streakContinuesSQL says that nothing has ended the stored streak s before the reported one began.
const streakContinuesSQL = `(s.last_at > excluded.since - $5::interval AND s.last_at > (
	SELECT ` + streakEndSQL + ` FROM counted c WHERE (c.channel, c.device) = (s.channel, s.device)))`

// deviceReportSQL stores the report $4 of the node $1, whose name is $3. It does nothing if the node has already sent the
// serial $2. Every other write depends on counted, which locks the devices' rows in order. So two nodes cannot deadlock.
const deviceReportSQL = `
	WITH fresh AS (
		INSERT INTO sluice.device_reporter AS r (node, serial) VALUES ($1, $2)
		ON CONFLICT (node) DO UPDATE SET serial = $2, at = now() WHERE r.serial < $2 RETURNING 1),
	report AS (
		SELECT d.* FROM fresh, jsonb_to_recordset($4::text::jsonb) AS d (channel text, device text, passed bigint, filtered bigint,
			cancelled bigint, doubtful bigint, failed bigint, delayed bigint, passed_at timestamptz, answered_at timestamptz,
			streaks jsonb, fault jsonb, worked boolean)),
	counted AS (
		INSERT INTO sluice.device_count AS c (channel, device, passed, filtered, cancelled, doubtful, failed, delayed, passed_at, answered_at)
		SELECT channel, device, passed, filtered, cancelled, doubtful, failed, delayed, passed_at, answered_at
		FROM report ORDER BY channel, device
		ON CONFLICT (channel, device) DO UPDATE SET passed = c.passed + excluded.passed, filtered = c.filtered + excluded.filtered,
			cancelled = c.cancelled + excluded.cancelled, doubtful = c.doubtful + excluded.doubtful,
			failed = c.failed + excluded.failed, delayed = c.delayed + excluded.delayed,
			passed_at = greatest(c.passed_at, excluded.passed_at), answered_at = greatest(c.answered_at, excluded.answered_at)
		RETURNING channel, device, passed_at, answered_at),
	locked AS (SELECT * FROM report WHERE (SELECT count(*) FROM counted) > 0),
	ended AS (
		DELETE FROM sluice.device_streak s USING locked c
		WHERE (s.channel, s.device) = (c.channel, c.device) AND NOT coalesce(c.streaks ? s.kind, false)
		  AND s.last_at <= ` + streakEndSQL + ` AND (s.node = $1 OR s.last_at < now() - $6::interval)),
	continued AS (
		INSERT INTO sluice.device_streak AS s (channel, device, kind, failures, since, last_at, node, cause, doubtful, message)
		SELECT d.channel, d.device, k.key, v.failures, v.since, v.last_at, $1, v.cause, v.doubtful, v.message
		FROM locked d, jsonb_each(d.streaks) k,
		     jsonb_to_record(k.value) AS v (
			     failures bigint, since timestamptz, last_at timestamptz, cause text, doubtful boolean, message bigint)
		ON CONFLICT (channel, device, kind) DO UPDATE SET
			failures = excluded.failures + CASE WHEN ` + streakContinuesSQL + ` THEN s.failures ELSE 0 END,
			since = least(excluded.since, CASE WHEN ` + streakContinuesSQL + ` THEN s.since END),
			last_at = greatest(s.last_at, excluded.last_at), node = $1, cause = excluded.cause, doubtful = excluded.doubtful,
			message = excluded.message),
	recovered AS (
		DELETE FROM sluice.device_fault f USING locked d
		WHERE (f.channel, f.device) = (d.channel, d.device) AND CASE
			WHEN f.node = $1 THEN d.worked AND d.fault IS NULL
			WHEN ` + faultIsOverSQL + ` THEN true
			ELSE d.worked AND (f.released OR f.node_name = $3 AND NOT ` + faultNodeLivesSQL + `) END),
	released AS (
		UPDATE sluice.device_fault f SET released = true, seen_at = now() FROM locked d
		WHERE (f.channel, f.device, f.node) = (d.channel, d.device, $1) AND NOT f.released AND NOT d.worked AND d.fault IS NULL)
	INSERT INTO sluice.device_fault (channel, device, node, node_name, cause, since)
	SELECT channel, device, $1, $3, fault->>'cause', least((fault->>'since')::timestamptz, (
		SELECT min(since) FROM sluice.device_fault f WHERE (f.channel, f.device) = (d.channel, d.device)
		  AND NOT d.worked AND NOT ` + faultIsOverSQL + `))
	FROM locked d WHERE fault IS NOT NULL
	ON CONFLICT (channel, device, node) DO UPDATE SET cause = excluded.cause, since = excluded.since, seen_at = now(), released = false`

// faultNodeLivesSQL says that the node of the fault f has not left or been removed.
const faultNodeLivesSQL = `EXISTS (SELECT FROM sluice.node WHERE id = f.node)`

// faultIsOverSQL says that the fault f has not been shown for longer than $7, while some node was running.
const faultIsOverSQL = `((f.released OR f.node <> $1 AND NOT ` + faultNodeLivesSQL + `) AND f.seen_at < now() - $7::interval
	AND EXISTS (SELECT FROM sluice.node n WHERE n.started_at < now() - $7::interval AND n.seen_at > now() - $6::interval))`

// OutageOverlap is how long one node's outage still counts after its last failure, although another node has succeeded since.
// So a partner that only one of several busy nodes cannot reach is shown without a break.
const OutageOverlap = fragment.LateLimit

// AddDeviceReport stores a report. It is safe to send a report again.
//
// A new fault keeps the start of the device's earlier fault, unless the device has worked in between, or has been shown
// as healthy for longer than [restartTime]. So the start survives a restart, a reload and a change of owner.
func AddDeviceReport(ctx context.Context, db *repository.DB, r *DeviceReport) error {
	changes, err := json.Marshal(r.Devices)
	if err != nil {
		return err
	}
	// This does not use the Work pool, since the queues may be stalled waiting for it.
	return db.Console.Exec(ctx, deviceReportSQL,
		db.NodeID, r.Serial, record.ValidText(r.Node), string(changes), telemetry.StreakLifetime, OutageOverlap, restartTime)
}

// PruneDeviceRecords deletes old streaks, and the faults that no node renews.
func PruneDeviceRecords(ctx context.Context, db *repository.DB) error {
	return db.Console.Exec(ctx, `
		WITH streaks AS (
			DELETE FROM sluice.device_streak WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.device_streak WHERE last_at < now() - $1::interval FOR UPDATE SKIP LOCKED))),
		faults AS (
			DELETE FROM sluice.device_fault WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.device_fault WHERE seen_at < now() - $2::interval FOR UPDATE SKIP LOCKED)))
		DELETE FROM sluice.device_reporter WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM sluice.device_reporter WHERE at < now() - interval '7 days' FOR UPDATE SKIP LOCKED))`,
		telemetry.StreakLifetime, 2*FaultRenewal)
}

// DeviceRecords returns what is stored about the devices of the channels with these IDs.
func DeviceRecords(ctx context.Context, db *repository.DB, channels []string) (map[telemetry.DeviceKey]telemetry.DeviceRecord, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT channel, device, since, passed, filtered, cancelled, doubtful, failed, delayed, passed_at, answered_at,
		       (SELECT json_object_agg(kind, s) FROM sluice.device_streak s WHERE (s.channel, s.device) = (c.channel, c.device)),
		       (SELECT json_agg(f ORDER BY since, node_name) FROM sluice.device_fault f
		        WHERE (f.channel, f.device) = (c.channel, c.device) AND NOT released AND (node = $2 OR `+faultNodeLivesSQL+`))
		FROM sluice.device_count c WHERE channel = ANY ($1)`, channels, db.NodeID)
	records := map[telemetry.DeviceKey]telemetry.DeviceRecord{}
	var key telemetry.DeviceKey
	var r telemetry.DeviceRecord
	var passed, answered *time.Time
	targets := []any{
		&key.Channel, &key.Device, &r.CountedSince, &r.Passed, &r.Filtered, &r.Cancelled, &r.Doubtful, &r.Failed, &r.Delayed,
		&passed, &answered, &r.Streaks, &r.Faults,
	}
	_, err := pgx.ForEachRow(rows, targets, func() error {
		r.PassedAt = pg.TimeOrZero(passed)
		r.AnsweredAt = pg.TimeOrZero(answered)
		records[key] = r
		r = telemetry.DeviceRecord{}
		return nil
	})
	return records, err
}
