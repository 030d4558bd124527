package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// An AlertKey names one of a queue's alerts.
type AlertKey struct {
	QueueID QueueID `json:"queue_id"`
	Name    string  `json:"name"`
}

// An Alert is how one rule stands. The zero value is a rule that is not stored yet.
type Alert struct {
	AlertKey
	Channel   string `json:"-"`
	Queue     string `json:"-"`
	Serial    int64  `json:"serial"`
	Condition string `json:"condition"`
	// ActiveAt is the last activity that a rule on silence has seen, or else when the rule was first loaded.
	ActiveAt time.Time `json:"active_at"`
	// TurningAt is since when the condition has been at odds with the alert's being open or not, or zero.
	TurningAt time.Time `json:"turning_at,omitzero"`
	// The rest is set while the alert is open. Told names the destinations of its opening notice.
	OpenedAt time.Time `json:"opened_at,omitzero"`
	ID       string    `json:"id"`
	Summary  string    `json:"summary"`
	Told     []string  `json:"told"`
}

// IsOpen reports whether the alert has opened and not cleared.
func (a Alert) IsOpen() bool { return !a.OpenedAt.IsZero() }

const alertsSQL = `
	SELECT a.queue_id, a.name, q.channel, q.name, a.serial, a.condition, a.active_at, a.turning_at, a.opened_at, a.id, a.summary, a.told
	FROM sluice.alert a, LATERAL (SELECT * FROM sluice.queue WHERE id = a.queue_id OFFSET 0) q`

func scanAlert(row pgx.CollectableRow) (a Alert, err error) {
	var turning, opened *time.Time
	err = row.Scan(&a.QueueID, &a.Name, &a.Channel, &a.Queue, &a.Serial, &a.Condition, &a.ActiveAt, &turning, &opened, &a.ID, &a.Summary, &a.Told)
	a.TurningAt, a.OpenedAt = zeroTime(turning), zeroTime(opened)
	return a, err
}

// OpenAlerts lists the alerts that are open, the newest first.
func (db *DB) OpenAlerts(ctx context.Context) ([]Alert, error) {
	rows, _ := db.desk.Query(ctx, alertsSQL+` WHERE a.opened_at IS NOT NULL ORDER BY a.opened_at DESC, a.queue_id, a.name`)
	return pgx.CollectRows(rows, scanAlert)
}

// A DeviceFault is a device that is unhealthy on one node, and the queue that watches it.
type DeviceFault struct {
	QueueID      QueueID
	Device, Node string
}

// A Survey says what [DB.SurveyAlerts] is to measure.
type Survey struct {
	// Queues are those with alerts, and Silent those of them with an alert on silence.
	Queues, Silent []QueueID
	// Rates has the time over which each error rate is taken.
	Rates map[AlertKey]time.Duration
	// Faults, unless nil, replaces what this node has said of its devices.
	Faults []DeviceFault
}

// Vitals are the measures of one queue.
type Vitals struct {
	Queued, Errored int64
	// Oldest is when the first queued message was received or requeued, or zero.
	Oldest time.Time
	// Received and Processed are when a message last was, if that is within [activityReach].
	Received, Processed time.Time
	Faults              []DeviceFault
}

// A Rate is how many messages were errored, out of those that were settled.
type Rate struct{ Errored, Settled int64 }

// Readings are the answer to a [Survey].
type Readings struct {
	// Now is the database's time, which all nodes share.
	Now time.Time
	// Vitals has the surveyed queues that this node owns.
	Vitals map[QueueID]*Vitals
	Rates  map[AlertKey]Rate
	// Alerts are the stored alerts of the queues that this node owns, or that no other node runs.
	Alerts []Alert
}

// activityReach is far longer than a change of owner takes, so that no activity goes unseen.
const activityReach = time.Minute

// SurveyAlerts reads the counts, the samples and each queue's first waiting row, in one round trip.
func (db *DB) SurveyAlerts(ctx context.Context, s Survey) (*Readings, error) {
	r := &Readings{Vitals: map[QueueID]*Vitals{}, Rates: map[AlertKey]Rate{}}
	var batch pgx.Batch
	batch.Queue(`SELECT now()`).QueryRow(func(row pgx.Row) error { return row.Scan(&r.Now) })
	batch.Queue(alertsSQL+` WHERE q.owner = $1 OR NOT EXISTS (
		SELECT FROM sluice.node n WHERE n.id <> $1 AND n.seen_at > now() - $2::interval AND (n.id = q.owner OR q.id = ANY (n.queues)))`,
		db.node, silenceLimit).Query(func(rows pgx.Rows) (err error) {
		r.Alerts, err = pgx.CollectRows(rows, scanAlert)
		return err
	})
	if s.Faults != nil {
		batch.Queue(`DELETE FROM sluice.device_fault WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM sluice.device_fault WHERE node = $1 OR seen_at < now() - interval '1h' FOR UPDATE SKIP LOCKED))`, db.node)
		batch.Queue(`
			INSERT INTO sluice.device_fault (node, queue_id, device, node_name)
			SELECT $1, unnest($2::int[]), unnest($3::text[]), unnest($4::text[]) ON CONFLICT DO NOTHING`, db.node,
			column(s.Faults, func(f DeviceFault) QueueID { return f.QueueID }),
			column(s.Faults, func(f DeviceFault) string { return f.Device }),
			column(s.Faults, func(f DeviceFault) string { return text(f.Node) }))
	}
	if len(s.Queues) > 0 {
		r.askVitals(&batch, db.node, s.Queues)
	}
	if len(s.Silent) > 0 {
		r.askActivity(&batch, s.Silent)
	}
	if len(s.Rates) > 0 {
		r.askRates(&batch, s.Rates)
	}
	return r, db.send(ctx, &batch)
}

func (r *Readings) askVitals(batch *pgx.Batch, node int64, queues []QueueID) {
	var id QueueID
	var queued, errored int64
	var oldest *time.Time
	queueEach(batch, `
		SELECT q.id, c.queued, c.errored,
		       CASE WHEN c.queued > 0 THEN (SELECT since FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT 1) END
		FROM sluice.queue q, LATERAL `+countsOfQueue+` c WHERE q.id = ANY ($1) AND q.owner = $2`,
		[]any{queues, node}, []any{&id, &queued, &errored, &oldest},
		func() { r.Vitals[id] = &Vitals{Queued: queued, Errored: errored, Oldest: zeroTime(oldest)} })
	var f DeviceFault
	queueEach(batch, `SELECT queue_id, device, node_name FROM sluice.device_fault WHERE node <> $1 AND seen_at > now() - $2::interval ORDER BY node, queue_id, device`,
		[]any{node, silenceLimit}, []any{&f.QueueID, &f.Device, &f.Node}, func() {
			if v := r.Vitals[f.QueueID]; v != nil {
				v.Faults = append(v.Faults, f)
			}
		})
}

func (r *Readings) askActivity(batch *pgx.Batch, queues []QueueID) {
	var id QueueID
	var received, processed *time.Time
	queueEach(batch, `
		SELECT queue_id, max(through) FILTER (WHERE received > 0), max(through) FILTER (WHERE processed > 0)
		FROM sluice.sample WHERE step = $1 AND at >= now() - $2::interval AND queue_id + 0 = ANY ($3) GROUP BY queue_id`,
		[]any{Periods()[0].seconds(), activityReach, queues}, []any{&id, &received, &processed}, func() {
			if v := r.Vitals[id]; v != nil {
				v.Received, v.Processed = zeroTime(received), zeroTime(processed)
			}
		})
}

func (r *Readings) askRates(batch *pgx.Batch, spans map[AlertKey]time.Duration) {
	var ids []QueueID
	var names []string
	var lengths []time.Duration
	for key, span := range spans {
		ids, names, lengths = append(ids, key.QueueID), append(names, key.Name), append(lengths, span)
	}
	var key AlertKey
	var rate Rate
	queueEach(batch, `
		SELECT r.id, r.name, sum(s.errored)::bigint, sum(s.processed + s.filtered + s.errored)::bigint
		FROM unnest($2::int[], $3::text[], $4::interval[]) r (id, name, span),
		     generate_series(date_bin($1::int * interval '1s', now() - r.span, 'epoch'), now(), $1 * interval '1s') t,
		     LATERAL (SELECT * FROM sluice.sample WHERE step = $1 AND at = t AND queue_id = r.id OFFSET 0) s
		GROUP BY r.id, r.name`,
		[]any{Periods()[1].seconds(), ids, names, lengths}, []any{&key.QueueID, &key.Name, &rate.Errored, &rate.Settled},
		func() { r.Rates[key] = rate })
}

// An AlertChange is an alert's next state, with the serial that was read, and the notice of the change if it has one.
type AlertChange struct {
	Alert
	// Gone says that the rule no longer exists.
	Gone bool `json:"gone"`
	// Notice goes to each of To.
	Notice string   `json:"notice"`
	To     []string `json:"to"`
}

// ChangeAlerts stores changes and their notices in one transaction, and returns the alerts that it changed.
// It passes over one that has been written since it was read, or whose queue has gone to another node.
func (db *DB) ChangeAlerts(ctx context.Context, changes []AlertChange) (map[AlertKey]bool, error) {
	changed := map[AlertKey]bool{}
	var key AlertKey
	var batch pgx.Batch
	queueEach(&batch, `
		WITH c AS (
			SELECT * FROM jsonb_to_recordset($2) AS c (queue_id int, name text, serial bigint, condition text, active_at timestamptz,
				turning_at timestamptz, opened_at timestamptz, id text, summary text, told text[], gone boolean, notice text, "to" text[])),
		kept AS (
			INSERT INTO sluice.alert AS a (queue_id, name, serial, condition, active_at, turning_at, opened_at, id, summary, told)
			SELECT queue_id, name, serial + 1, condition, active_at, turning_at, opened_at, id, summary, told FROM c
			WHERE NOT gone AND (SELECT owner FROM sluice.queue WHERE id = c.queue_id) = $1
			ON CONFLICT (queue_id, name) DO UPDATE SET serial = excluded.serial, condition = excluded.condition, active_at = excluded.active_at,
				turning_at = excluded.turning_at, opened_at = excluded.opened_at, id = excluded.id, summary = excluded.summary, told = excluded.told
			WHERE a.serial = excluded.serial - 1 RETURNING queue_id, name),
		dropped AS (
			DELETE FROM sluice.alert a USING c WHERE c.gone AND (a.queue_id, a.name, a.serial) = (c.queue_id, c.name, c.serial) RETURNING a.queue_id, a.name),
		changed AS (TABLE kept UNION ALL TABLE dropped),
		noticed AS (
			INSERT INTO sluice.notice (queue_id, destination, content)
			SELECT queue_id, unnest("to"), notice FROM c WHERE notice <> '' AND (queue_id, name) IN (TABLE changed))
		TABLE changed`, []any{db.node, changes}, []any{&key.QueueID, &key.Name}, func() { changed[key] = true })
	if err := db.send(ctx, &batch); err != nil {
		return nil, err
	}
	return changed, nil
}
