package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Survey says what [SurveyAlerts] must measure.
type Survey struct {
	// Queues are the queues that have alerts.
	Queues []record.QueueID
	// Inactivity are those of them that have an alert on inactivity.
	Inactivity []record.QueueID
	// Rates has the period over which each error rate is measured.
	Rates map[telemetry.AlertKey]time.Duration
}

// QueueReadings are the measurements of one queue.
type QueueReadings struct {
	Queued, Errored int64
	// Oldest is when the longest wait of a queued message began, or zero.
	Oldest time.Time
	// Received and Processed are when a message was last received and last processed. Each is zero if that was not
	// within [activityWindow].
	Received, Processed time.Time
}

// A Rate is how many messages were errored, out of those that were settled.
type Rate struct{ Errored, Settled int64 }

// Readings are the results of a [Survey].
type Readings struct {
	// Now is the database's time, which all nodes share.
	Now time.Time
	// Queues has the surveyed queues that this node owns.
	Queues map[record.QueueID]*QueueReadings
	Rates  map[telemetry.AlertKey]Rate
	// Alerts are the stored alerts of the queues that this node owns, or that no other node runs.
	Alerts []telemetry.Alert
}

// SurveyAlerts reads what is needed to evaluate alerts, in one round trip: the counts, the samples and each queue's
// first queued message.
func SurveyAlerts(ctx context.Context, db *repository.DB, s Survey) (*Readings, error) {
	r := &Readings{Queues: map[record.QueueID]*QueueReadings{}, Rates: map[telemetry.AlertKey]Rate{}}
	var batch pgx.Batch
	batch.Queue(`SELECT now()`).QueryRow(func(row pgx.Row) error { return row.Scan(&r.Now) })
	batch.Queue(alertsSQL+` WHERE q.owner = $1 OR NOT EXISTS (
		SELECT FROM sluice.node n WHERE n.id <> $1 AND n.seen_at > now() - $2::interval AND (n.id = q.owner OR q.id = ANY (n.queues)))`,
		db.NodeID, fragment.NodeTimeout).Query(func(rows pgx.Rows) (err error) {
		r.Alerts, err = pgx.CollectRows(rows, scanAlert)
		return err
	})
	if len(s.Queues) > 0 {
		r.addVitalsQuery(&batch, db.NodeID, s.Queues)
	}
	if len(s.Inactivity) > 0 {
		r.addActivityQuery(&batch, s.Inactivity)
	}
	if len(s.Rates) > 0 {
		r.addRatesQuery(&batch, s.Rates)
	}
	return r, db.Send(ctx, &batch)
}

// activityWindow is how far back a survey looks for activity. It is far longer than a change of owner takes, so no
// activity is missed.
const activityWindow = time.Minute

// addVitalsQuery adds the query that measures the queues that the node owns.
func (r *Readings) addVitalsQuery(batch *pgx.Batch, node int64, queues []record.QueueID) {
	var id record.QueueID
	var queued, errored int64
	var oldest *time.Time
	pg.AddQuery(batch, `
		SELECT q.id, c.queued, c.errored,
		       CASE WHEN c.queued > 0 THEN `+fragment.WaitingSinceSQL+` END
		FROM sluice.queue q, LATERAL `+fragment.CountsSQL+` c WHERE q.id = ANY ($1) AND q.owner = $2`,
		[]any{queues, node}, []any{&id, &queued, &errored, &oldest},
		func() { r.Queues[id] = &QueueReadings{Queued: queued, Errored: errored, Oldest: pg.TimeOrZero(oldest)} })
}

// addActivityQuery adds the query that fills in Received and Processed. It must follow [Readings.addVitalsQuery].
func (r *Readings) addActivityQuery(batch *pgx.Batch, queues []record.QueueID) {
	var id record.QueueID
	var received, processed *time.Time
	pg.AddQuery(batch, `
		SELECT queue_id, max(through) FILTER (WHERE received > 0), max(through) FILTER (WHERE processed > 0)
		FROM sluice.sample WHERE step = $1 AND at >= now() - $2::interval AND queue_id + 0 = ANY ($3) GROUP BY queue_id`,
		[]any{telemetry.Periods()[0].StepSeconds(), activityWindow, queues}, []any{&id, &received, &processed}, func() {
			if v := r.Queues[id]; v != nil {
				v.Received = pg.TimeOrZero(received)
				v.Processed = pg.TimeOrZero(processed)
			}
		})
}

// addRatesQuery adds the query that fills in Rates.
func (r *Readings) addRatesQuery(batch *pgx.Batch, spans map[telemetry.AlertKey]time.Duration) {
	var ids []record.QueueID
	var names []string
	var lengths []time.Duration
	for key, span := range spans {
		ids = append(ids, key.QueueID)
		names = append(names, key.Name)
		lengths = append(lengths, span)
	}
	var key telemetry.AlertKey
	var rate Rate
	pg.AddQuery(batch, `
		SELECT r.id, r.name, sum(s.errored)::bigint, sum(s.processed + s.filtered + s.errored)::bigint
		FROM unnest($2::int[], $3::text[], $4::interval[]) r (id, name, span),
		     generate_series(date_bin($1::int * interval '1s', now() - r.span, 'epoch'), now(), $1 * interval '1s') t,
		     LATERAL (SELECT * FROM sluice.sample WHERE step = $1 AND at = t AND queue_id = r.id OFFSET 0) s
		GROUP BY r.id, r.name`,
		[]any{telemetry.Periods()[1].StepSeconds(), ids, names, lengths}, []any{&key.QueueID, &key.Name, &rate.Errored, &rate.Settled},
		func() { r.Rates[key] = rate })
}
