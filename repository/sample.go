package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Period is a stretch of the recent past, and the step in which it is sampled.
type Period struct {
	Name         string
	Length, Step time.Duration
}

// SampleEvery is the shortest step.
const SampleEvery = 2 * time.Second

// Periods returns the periods that are kept, from the shortest to the longest.
func Periods() []Period {
	return []Period{
		{"minutes", 5 * time.Minute, SampleEvery}, {"hour", time.Hour, 30 * time.Second},
		{"day", 24 * time.Hour, 10 * time.Minute}, {"week", 7 * 24 * time.Hour, time.Hour},
	}
}

func (p Period) seconds() int32 { return int32(p.Step / time.Second) }

// Start returns when the first step begins, if the period ends now.
func (p Period) Start(now time.Time) time.Time { return now.Add(-p.Length).Truncate(p.Step) }

// Activity is what a queue did in some time.
type Activity struct {
	Received, Processed, Filtered, Errored int64
	// LatencySum and LatencyMax are in seconds, from a message's arrival or requeue until it was settled.
	LatencySum, LatencyMax float64
	// Hits and Misses count the messages that were taken from the cache, and read from the database.
	Hits, Misses int64
}

// Settled counts the messages that ended, whichever way.
func (a Activity) Settled() int64 { return a.Processed + a.Filtered + a.Errored }

// A Link is the way from one queue to another.
type Link struct{ From, To QueueID }

// A Report is one node's share of the shortest step that begins at At.
type Report struct {
	// Serial rises from each of a node's reports to the next.
	Serial int64
	At     time.Time
	Queues map[QueueID]Activity
	Handed map[Link]int64
}

const reportSQL = `
	WITH fresh AS (
		INSERT INTO sluice.reporter AS r (node, serial, at) VALUES ($1, $2, $3)
		ON CONFLICT (node) DO UPDATE SET serial = $2, at = $3 WHERE r.serial < $2 RETURNING 1),
	handed AS (
		INSERT INTO sluice.handed (at, from_id, to_id, messages)
		SELECT $3, unnest($6::int[]), unnest($7::int[]), unnest($8::bigint[]) FROM fresh)
	INSERT INTO sluice.sample AS s (step, at, through, queue_id, received, processed, filtered, errored, latency_sum, latency_max, hits, misses, queued, delayed)
	SELECT step, date_bin(step * interval '1s', $3, 'epoch'), $4, q.*, coalesce(c.queued, 0), coalesce(c.delayed, 0)
	FROM fresh, unnest($9::int[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[], $14::float8[], $15::float8[], $16::bigint[], $17::bigint[])
		AS q (id, received, processed, filtered, errored, latency_sum, latency_max, hits, misses)
	LEFT JOIN LATERAL ` + countsOfQueue + ` c ON true, unnest($5::int[]) AS step
	WHERE q.id = 0 OR q.received + q.processed + q.filtered + q.errored + q.hits + q.misses + c.queued + c.delayed > 0
	ON CONFLICT (step, at, queue_id) DO UPDATE SET through = greatest(s.through, excluded.through),
		received = s.received + excluded.received, processed = s.processed + excluded.processed,
		filtered = s.filtered + excluded.filtered, errored = s.errored + excluded.errored,
		latency_sum = s.latency_sum + excluded.latency_sum, latency_max = greatest(s.latency_max, excluded.latency_max),
		hits = s.hits + excluded.hits, misses = s.misses + excluded.misses,
		queued = greatest(s.queued, excluded.queued), delayed = greatest(s.delayed, excluded.delayed)`

// samplesBatch begins a write of samples. Nodes take turns, since they write the same rows in no fixed order.
func samplesBatch() *pgx.Batch {
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 1)`, lockFold)
	return &batch
}

// Report adds to the samples of every period, and notes what waits in the report's queues. Sending it again is safe.
func (db *DB) Report(ctx context.Context, r *Report) error {
	ids, all := []QueueID{0}, []Activity{{}}
	for id, a := range r.Queues {
		ids, all = append(ids, id), append(all, a)
	}
	var from, to []QueueID
	var handed []int64
	for link, n := range r.Handed {
		from, to, handed = append(from, link.From), append(to, link.To), append(handed, n)
	}
	batch := samplesBatch()
	batch.Queue(reportSQL, db.node, r.Serial, r.At, r.At.Add(SampleEvery), column(Periods(), Period.seconds), from, to, handed, ids,
		column(all, func(a Activity) int64 { return a.Received }),
		column(all, func(a Activity) int64 { return a.Processed }),
		column(all, func(a Activity) int64 { return a.Filtered }),
		column(all, func(a Activity) int64 { return a.Errored }),
		column(all, func(a Activity) float64 { return a.LatencySum }),
		column(all, func(a Activity) float64 { return a.LatencyMax }),
		column(all, func(a Activity) int64 { return a.Hits }),
		column(all, func(a Activity) int64 { return a.Misses }))
	return db.send(ctx, batch)
}

// PruneSamples deletes the samples that have left their period.
func (db *DB) PruneSamples(ctx context.Context, now time.Time) error {
	batch, periods := samplesBatch(), Periods()
	for _, p := range periods {
		batch.Queue(`DELETE FROM sluice.sample WHERE step = $1 AND at < $2`, p.seconds(), p.Start(now))
	}
	batch.Queue(`DELETE FROM sluice.handed WHERE at < $1`, periods[0].Start(now))
	batch.Queue(`DELETE FROM sluice.reporter WHERE at < $1`, periods[len(periods)-1].Start(now))
	return db.send(ctx, batch)
}

// A Sample is one step of some queues together.
type Sample struct {
	// Through is the end of the step, or of as much of it as a node has reported.
	At, Through time.Time
	Activity
	// Queued and Delayed add up the most that each queue had waiting.
	Queued, Delayed int64
}

// Samples returns the steps of a period in which a node ran, in order.
func (db *DB) Samples(ctx context.Context, queues []QueueID, p Period, now time.Time) ([]Sample, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT at, max(through), sum(received)::bigint, sum(processed)::bigint, sum(filtered)::bigint, sum(errored)::bigint,
		       sum(latency_sum), max(latency_max), sum(hits)::bigint, sum(misses)::bigint, sum(queued)::bigint, sum(delayed)::bigint
		FROM sluice.sample WHERE step = $1 AND at BETWEEN $2 AND $3 AND queue_id + 0 = ANY ($4) GROUP BY at ORDER BY at`,
		p.seconds(), p.Start(now), now, append([]QueueID{0}, queues...))
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Sample, err error) {
		err = row.Scan(&s.At, &s.Through, &s.Received, &s.Processed, &s.Filtered, &s.Errored,
			&s.LatencySum, &s.LatencyMax, &s.Hits, &s.Misses, &s.Queued, &s.Delayed)
		return s, err
	})
}

// Throughput calls visit with each step of each queue that begins at from or later, and before until.
func (db *DB) Throughput(ctx context.Context, p Period, from, until time.Time, visit func(queue QueueID, at time.Time, received, settled int64)) error {
	rows, _ := db.desk.Query(ctx, `
		SELECT queue_id, at, received, processed + filtered + errored FROM sluice.sample WHERE step = $1 AND at >= $2 AND at < $3`,
		p.seconds(), from, until)
	var queue QueueID
	var at time.Time
	var received, settled int64
	_, err := pgx.ForEachRow(rows, []any{&queue, &at, &received, &settled}, func() error {
		visit(queue, at, received, settled)
		return nil
	})
	return err
}

// Handed counts the messages that took each link between two times in the shortest period.
func (db *DB) Handed(ctx context.Context, from, until time.Time) (map[Link]int64, error) {
	rows, _ := db.desk.Query(ctx, `SELECT from_id, to_id, messages FROM sluice.handed WHERE at >= $1 AND at < $2`, from, until)
	handed := map[Link]int64{}
	var link Link
	var n int64
	_, err := pgx.ForEachRow(rows, []any{&link.From, &link.To, &n}, func() error {
		handed[link] += n
		return nil
	})
	return handed, err
}
