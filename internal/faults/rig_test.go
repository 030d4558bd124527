//go:build linux

package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/internal/proctest"
)

const (
	// patience is how long a run may go without a new delivery, or a node take to start.
	patience = 2 * time.Minute
	// lead is how much traffic may wait undelivered before the clock stops for it.
	lead = 30 * time.Second
)

// A rig is the nodes, all that surrounds them, and the state of a run.
type rig struct {
	settings
	t                             *testing.T
	binary, channels, destination string
	database                      *pgtest.Server
	sqs                           *faultySQS
	client                        *http.Client
	nodes                         []*node
	routes                        []*route
	// turns keeps two faults from spoiling one thing at once.
	turns struct{ database, cut, sqs, reload sync.Mutex }

	began time.Time
	// total counts the messages, and deliverable those that are neither poison nor bad.
	total, deliverable int64
	// clock releases the traffic and the faults. It runs from 0 to the duration, and waits for a slow machine.
	clock                         atomic.Int64
	acknowledged, delivered, turn atomic.Int64
	// copiesCut counts the faults that cut a COPY, before its commit and after.
	copiesCut struct{ before, after atomic.Int64 }
}

func newRig(t *testing.T, s settings) *rig {
	binary, err := proctest.BuildPlain(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{
		settings: s, t: t, binary: binary, channels: t.TempDir(), database: pgtest.Own(t), sqs: newFaultySQS(t),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}, routes: routes(s), began: time.Now(),
	}
	mux := http.NewServeMux()
	destination := httptest.NewServer(mux)
	t.Cleanup(destination.Close)
	r.destination = destination.URL
	for _, c := range r.routes {
		c.prepare(s)
		r.total += int64(len(c.Acknowledged))
		r.deliverable += int64(len(c.Acknowledged) - len(c.Poison) - len(c.Bad))
		if c.feed == bySQS {
			c.sqsName, c.queueURL = r.sqs.Queue(t, true, map[string]string{"VisibilityTimeout": "2"})
		}
		mux.Handle("/"+c.Name, r.receive(c))
		if err := r.writeChannel(c); err != nil {
			t.Fatal(err)
		}
	}
	for id := range int8(s.servers) {
		n := &node{rig: r, id: id, proxy: enginetest.NewProxy(t, r.database.URL)}
		r.nodes = append(r.nodes, n)
		t.Cleanup(n.finish)
		if err := n.start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func (r *rig) now() time.Duration { return time.Since(r.began) }

func (r *rig) progress() float64 { return float64(r.clock.Load()) / float64(r.duration) }

// until polls until holds does, and reports false if ctx ends first.
func until(ctx context.Context, holds func() bool) bool {
	for !holds() {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}

// run sends all the traffic under the planned faults, and returns those that struck.
func (r *rig) run(blows []blow) (struck []Fault) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	for _, b := range blows {
		if b.Kind == Rename || b.Kind == RenameAtStart {
			r.routes[b.Flow].planned.Add(1)
		}
	}
	var running sync.WaitGroup
	for _, c := range r.routes {
		r.produce(ctx, c, &running)
	}
	var mu sync.Mutex
	for _, b := range blows {
		running.Go(func() {
			if !until(ctx, func() bool { return r.progress() >= b.due }) {
				return
			}
			hit, err := r.inflict(ctx, &b)
			if err != nil {
				r.t.Errorf("%s at %v: %v", b.Kind, b.Begin, err)
				cancel()
			}
			mu.Lock()
			defer mu.Unlock()
			if b.End = cmp.Or(b.End, r.now()); hit {
				struck = append(struck, b.Fault)
			}
		})
	}
	if !r.keepTime(ctx) {
		cancel()
	}
	running.Wait()
	slices.SortFunc(struck, func(a, b Fault) int { return cmp.Compare(a.Begin, b.Begin) })
	return struck
}

// keepTime moves the clock until all is acknowledged and delivered, or the run is stuck.
func (r *rig) keepTime(ctx context.Context) bool {
	var delivered int64
	tick, moved, reported := r.now(), r.now(), r.now()
	for delivered < r.deliverable || r.acknowledged.Load() < r.total {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
		now := r.now()
		if count := r.delivered.Load(); count > delivered {
			delivered, moved = count, now
		} else if now-moved > patience {
			r.t.Errorf("nothing new was delivered for %v: %d of %d are, and %d are acknowledged", patience, delivered, r.deliverable, r.acknowledged.Load())
			return false
		}
		served := time.Duration(float64(delivered) / float64(r.deliverable) * float64(r.duration))
		r.clock.Store(int64(min(time.Duration(r.clock.Load())+now-tick, served+lead, r.duration)))
		if tick = now; now-reported > time.Minute {
			reported = now
			r.t.Logf("%v: %d of %d delivered", now.Round(time.Second), delivered, r.deliverable)
		}
	}
	return true
}

func (r *rig) connect(ctx context.Context, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, r.database.URL)
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(ctx))
}

func (r *rig) execute(ctx context.Context, statements ...string) error {
	return r.connect(ctx, func(conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
}

// record waits for the last deletes and commits, and then gathers what the checker needs.
// If they don't come it gathers all the same, so that the checker can say what is amiss.
func (r *rig) record(faults []Fault) Record {
	rest, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	record := Record{Faults: faults, Purged: r.soak}
	for _, c := range r.routes {
		r.awaitNames(rest, c)
		if c.feed == bySQS && !until(rest, func() bool { return r.sqs.Depth(r.t, c.queueURL) == 0 }) {
			r.t.Errorf("%s: SQS still has messages", c.Name)
		}
		for place := range c.queues {
			until(rest, func() bool {
				counts, err := r.counts(c, place)
				return err == nil && counts["queued"] == 0
			})
			c.Queues = append(c.Queues, r.holdings(c, place))
		}
	}
	for _, c := range r.routes {
		c.mu.Lock()
		record.Flows = append(record.Flows, c.Flow)
		c.mu.Unlock()
	}
	for _, n := range r.nodes {
		record.Exits = append(record.Exits, n.exits()...)
	}
	return record
}

func (r *rig) counts(c *route, place int) (map[string]int, error) {
	var status struct{ Counts map[string]int }
	answer, err := r.pick().call(r.t.Context(), http.MethodGet, c.path(place), nil)
	if err == nil {
		err = json.Unmarshal(answer, &status)
	}
	return status.Counts, err
}

// holdingsSQL lists the messages of the queue whose first names are $1 and $2,
// with the first $3 bytes, the length and the digest of each whole body. A message
// with no state, or a state with no message, shows as "broken".
const holdingsSQL = `
	WITH q AS (SELECT id FROM sluice.queue WHERE channel_id = $1 AND device_id = $2),
	rest AS (SELECT id, string_agg(bytes, '' ORDER BY start) AS bytes FROM sluice.piece WHERE queue_id = (TABLE q) GROUP BY id),
	m AS (
		SELECT id, body || coalesce(rest.bytes, '') AS body, rest.id IS NOT NULL AS in_pieces
		FROM (SELECT id, body FROM sluice.message WHERE queue_id = (TABLE q)) first FULL JOIN rest USING (id)),
	s AS (
		SELECT id, CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state, reason FROM sluice.pending WHERE queue_id = (TABLE q)
		UNION ALL
		SELECT id, state::text, reason FROM sluice.outcome WHERE queue_id = (TABLE q))
	SELECT substr(m.body, 1, $3), coalesce(length(m.body), 0), sha256(m.body), coalesce(m.in_pieces, false),
		CASE WHEN m.id IS NULL OR s.id IS NULL THEN 'broken' ELSE s.state END, coalesce(s.reason, '')
	FROM m FULL JOIN s ON s.id = m.id`

// holdings reads a queue's rows between two readings of its counts that agree.
func (r *rig) holdings(c *route, place int) (q Queue) {
	ctx := r.t.Context()
	enginetest.Eventually(r.t, func() error {
		before, err := r.counts(c, place)
		if err != nil {
			return err
		}
		q = Queue{
			Name: queueName(place), Copies: make([]uint8, len(c.delivered)), Bodies: make([]Body, len(c.delivered)),
			Errored: map[int32]string{}, Rows: map[string]int{},
		}
		if err := r.connect(ctx, func(conn *pgx.Conn) error {
			var head, digest []byte
			var size int
			var inPieces bool
			var state, reason string
			rows, _ := conn.Query(ctx, holdingsSQL, c.Name, q.Name, headSize) // the rows report its error
			_, err := pgx.ForEachRow(rows, []any{&head, &size, &digest, &inPieces, &state, &reason}, func() error {
				n := number(head)
				if n < 0 || n >= len(q.Copies) {
					q.Rows["broken"]++
					return nil
				}
				q.Copies[n] = min(q.Copies[n], 254) + 1
				q.Bodies[n] = newBody(size, digest)
				if inPieces {
					q.InPieces++
				}
				if state == "errored" {
					q.Errored[int32(n)] = reason
				}
				q.Rows[state]++
				return nil
			})
			return err
		}); err != nil {
			return err
		}
		if q.Counts, err = r.counts(c, place); err == nil && !maps.Equal(before, q.Counts) {
			err = fmt.Errorf("the counts of %s keep changing", c.path(place))
		}
		return err
	})
	return q
}
