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

// A Link is a pair of queues, of which the first hands messages over to the second.
type Link struct{ From, To record.QueueID }

// A Report is one node's activity during the shortest step that begins at At.
type Report struct {
	// Serial rises with each of a node's reports.
	Serial int64
	At     time.Time
	Queues map[record.QueueID]telemetry.Activity
	// Handovers counts the messages that were handed over on each link.
	Handovers map[Link]int64
}

// reportSQL adds a report to the samples of each step length in $5. It does nothing if the node $1 has already sent
// the serial $2. The report lasts from $3 to $4. $6 to $8 are its hand-overs, and $9 to $18 its activity by queue.
// $19 is [telemetry.Buckets].
const reportSQL = `
	WITH fresh AS (
		INSERT INTO sluice.reporter AS r (node, serial, at) VALUES ($1, $2, $3)
		ON CONFLICT (node) DO UPDATE SET serial = $2, at = $3 WHERE r.serial < $2 RETURNING 1),
	handed AS (
		INSERT INTO sluice.handed (at, from_id, to_id, messages)
		SELECT $3, unnest($6::int[]), unnest($7::int[]), unnest($8::bigint[]) FROM fresh)
	INSERT INTO sluice.sample AS s (step, at, through, queue_id, received, processed, filtered, errored, latency_sum, latency_max, hits,
	  misses, latencies, queued, delayed)
	SELECT step, date_bin(step * interval '1s', $3, 'epoch'), $4, q.id, q.received, q.processed, q.filtered, q.errored, q.latency_sum,
	       q.latency_max, q.hits, q.misses, string_to_array(q.latencies, ' ')::bigint[], coalesce(c.queued, 0), coalesce(c.delayed, 0)
	FROM fresh, unnest($9::int[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[], $14::float8[], $15::float8[], $16::bigint[],
	  $17::bigint[], $18::text[])
		AS q (id, received, processed, filtered, errored, latency_sum, latency_max, hits, misses, latencies)
	LEFT JOIN LATERAL ` + fragment.CountsSQL + ` c ON true, unnest($5::int[]) AS step
	WHERE q.id = 0 OR q.received + q.processed + q.filtered + q.errored + q.hits + q.misses + c.queued + c.delayed > 0
	ON CONFLICT (step, at, queue_id) DO UPDATE SET through = greatest(s.through, excluded.through),
		received = s.received + excluded.received, processed = s.processed + excluded.processed,
		filtered = s.filtered + excluded.filtered, errored = s.errored + excluded.errored,
		latency_sum = s.latency_sum + excluded.latency_sum, latency_max = greatest(s.latency_max, excluded.latency_max),
		latencies = ARRAY(
			SELECT sum(entry / $19::bigint)::bigint * $19 + entry % $19 FROM unnest(s.latencies || excluded.latencies) AS entry
			GROUP BY entry % $19),
		hits = s.hits + excluded.hits, misses = s.misses + excluded.misses,
		queued = greatest(s.queued, excluded.queued), delayed = greatest(s.delayed, excluded.delayed)`

// samplesBatch begins a batch that writes samples. It takes a lock, because nodes write the same rows in no fixed
// order and could deadlock.
func samplesBatch() *pgx.Batch {
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 1)`, fragment.LockFold)
	return &batch
}

// AddReport adds a report to the samples of every period, together with the current backlog of its queues. It is safe
// to send a report again.
func AddReport(ctx context.Context, db *repository.DB, r *Report) error {
	// The queue 0 always gets a sample, which shows that a node ran during the step.
	ids := []record.QueueID{0}
	all := []telemetry.Activity{{}}
	for id, a := range r.Queues {
		ids = append(ids, id)
		all = append(all, a)
	}
	var from, to []record.QueueID
	var handed []int64
	for link, n := range r.Handovers {
		from = append(from, link.From)
		to = append(to, link.To)
		handed = append(handed, n)
	}
	batch := samplesBatch()
	batch.Queue(reportSQL, db.NodeID, r.Serial, r.At, r.At.Add(telemetry.SampleInterval),
		pg.Column(telemetry.Periods(), telemetry.Period.StepSeconds), from, to, handed, ids,
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Received }),
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Processed }),
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Filtered }),
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Errored }),
		pg.Column(all, func(a telemetry.Activity) float64 { return a.LatencySum }),
		pg.Column(all, func(a telemetry.Activity) float64 { return a.LatencyMax }),
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Hits }),
		pg.Column(all, func(a telemetry.Activity) int64 { return a.Misses }),
		pg.Column(all, func(a telemetry.Activity) string { return a.Latencies.Encode() }), telemetry.Buckets)
	return db.Send(ctx, batch)
}

// PruneSamples deletes the samples that are older than their period, and the daily totals that are no longer kept.
func PruneSamples(ctx context.Context, db *repository.DB, now time.Time) error {
	batch := samplesBatch()
	periods := telemetry.Periods()
	for _, p := range periods {
		batch.Queue(`DELETE FROM sluice.sample WHERE step = $1 AND at < $2`, p.StepSeconds(), p.Start(now))
	}
	batch.Queue(`DELETE FROM sluice.daily_total WHERE day < $1::date`, telemetry.FirstKeptDay(now))
	batch.Queue(`DELETE FROM sluice.handed WHERE at < $1`, periods[0].Start(now))
	batch.Queue(`DELETE FROM sluice.reporter WHERE at < $1`, periods[len(periods)-1].Start(now))
	return db.Send(ctx, batch)
}

// Samples returns the summed samples of the queues for a period, in order of time. Steps in which no node ran are left
// out.
func Samples(ctx context.Context, db *repository.DB, queues []record.QueueID, p telemetry.Period, now time.Time) ([]telemetry.Sample, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT at, max(through), sum(received)::bigint, sum(processed)::bigint, sum(filtered)::bigint, sum(errored)::bigint,
		       sum(latency_sum), max(latency_max), sum(hits)::bigint, sum(misses)::bigint, sum(queued)::bigint, sum(delayed)::bigint,
		       string_agg(array_to_string(latencies, ' '), ' ')
		FROM sluice.sample WHERE step = $1 AND at BETWEEN $2 AND $3 AND queue_id + 0 = ANY ($4) GROUP BY at ORDER BY at`,
		p.StepSeconds(), p.Start(now), now, append([]record.QueueID{0}, queues...))
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (s telemetry.Sample, err error) {
		var latencies string
		err = row.Scan(&s.At, &s.Through, &s.Received, &s.Processed, &s.Filtered, &s.Errored,
			&s.LatencySum, &s.LatencyMax, &s.Hits, &s.Misses, &s.Queued, &s.Delayed, &latencies)
		if err != nil {
			return s, err
		}
		s.Latencies, err = telemetry.DecodeHistogram(latencies)
		return s, err
	})
}

// Throughput calls visit with each step of each queue that begins at from or later, and before until.
func Throughput(
	ctx context.Context, db *repository.DB, p telemetry.Period, from, until time.Time,
	visit func(queue record.QueueID, at time.Time, received, settled int64),
) error {
	rows, _ := db.Console.Query(ctx, `
		SELECT queue_id, at, received, processed + filtered + errored FROM sluice.sample WHERE step = $1 AND at >= $2 AND at < $3`,
		p.StepSeconds(), from, until)
	var queue record.QueueID
	var at time.Time
	var received, settled int64
	_, err := pgx.ForEachRow(rows, []any{&queue, &at, &received, &settled}, func() error {
		visit(queue, at, received, settled)
		return nil
	})
	return err
}

// Handovers counts the messages that were handed over on each link between two times. Only the shortest period is kept.
func Handovers(ctx context.Context, db *repository.DB, from, until time.Time) (map[Link]int64, error) {
	rows, _ := db.Console.Query(ctx, `SELECT from_id, to_id, messages FROM sluice.handed WHERE at >= $1 AND at < $2`, from, until)
	handed := map[Link]int64{}
	var link Link
	var n int64
	_, err := pgx.ForEachRow(rows, []any{&link.From, &link.To, &n}, func() error {
		handed[link] += n
		return nil
	})
	return handed, err
}
