//go:build linux

package faults

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

const (
	// progressTimeout is how long a run may go without a new delivery, or a node take to start.
	progressTimeout = 2 * time.Minute
	// maxBacklog is how much traffic may wait undelivered before the clock stops for it.
	maxBacklog = 30 * time.Second
)

// A rig is the nodes, the services that they use, and the state of a run.
type rig struct {
	settings
	t                             *testing.T
	binary, channels, destination string
	database                      *pgtest.Server
	sqs                           *faultySQS
	client                        *http.Client
	nodes                         []*node
	routes                        []*route
	// faultLocks keep two faults from acting on the same thing at once.
	faultLocks struct{ database, cut, sqs, reload sync.Mutex }

	began time.Time
	// total counts the messages, and deliverable those that are neither poison nor bad.
	total, deliverable int64
	// clock releases the traffic and the faults. It runs from 0 to the duration, and waits for a slow machine.
	clock                   atomic.Int64
	acknowledged, delivered atomic.Int64
	// nextNode counts the calls of pick.
	nextNode atomic.Int64
	// copiesCut counts the faults that cut a COPY, before its commit and after.
	copiesCut struct{ before, after atomic.Int64 }
}

func newRig(t *testing.T, s settings) *rig {
	binary, err := proctest.BuildWithoutRace(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{
		settings: s, t: t, binary: binary, channels: t.TempDir(), database: pgtest.StartDedicated(t), sqs: newFaultySQS(t),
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
		if last := r.routes[len(r.routes)-1]; last.feed == byMLLP {
			n.listenForMLLP(last)
		}
		t.Cleanup(n.finish)
		if err := n.start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func (r *rig) now() time.Duration { return time.Since(r.began) }

func (r *rig) progress() float64 { return float64(r.clock.Load()) / float64(r.duration) }

// waitUntil polls until the condition is true, and reports false if ctx ends first.
func waitUntil(ctx context.Context, condition func() bool) bool {
	for !condition() {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}

// run sends all the traffic under the planned faults, and returns those that took effect.
func (r *rig) run(planned []plannedFault) (injected []Fault) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	for _, f := range planned {
		if f.Kind == Rename || f.Kind == RenameAtStart {
			r.routes[f.Flow].planned.Add(1)
		}
	}
	var running sync.WaitGroup
	for _, c := range r.routes {
		r.produce(ctx, c, &running)
	}
	var mu sync.Mutex
	for _, f := range planned {
		running.Go(func() {
			if !waitUntil(ctx, func() bool { return r.progress() >= f.due }) {
				return
			}
			hit, err := r.inject(ctx, &f)
			if err != nil {
				r.t.Errorf("%s at %v: %v", f.Kind, f.Begin, err)
				cancel()
			}
			mu.Lock()
			defer mu.Unlock()
			f.End = cmp.Or(f.End, r.now())
			if hit {
				injected = append(injected, f.Fault)
			}
		})
	}
	if !r.advanceClock(ctx) {
		cancel()
	}
	running.Wait()
	slices.SortFunc(injected, func(a, b Fault) int { return cmp.Compare(a.Begin, b.Begin) })
	return injected
}

// advanceClock moves the clock until all is acknowledged and delivered, or the run is stuck.
func (r *rig) advanceClock(ctx context.Context) bool {
	var delivered int64
	tick := r.now()
	moved := r.now()
	reported := r.now()
	for delivered < r.deliverable || r.acknowledged.Load() < r.total {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
		now := r.now()
		if count := r.delivered.Load(); count > delivered {
			delivered = count
			moved = now
		} else if now-moved > progressTimeout {
			r.t.Errorf("nothing new was delivered for %v: %d of %d are, and %d are acknowledged",
				progressTimeout, delivered, r.deliverable, r.acknowledged.Load())
			return false
		}
		served := time.Duration(float64(delivered) / float64(r.deliverable) * float64(r.duration))
		r.clock.Store(int64(min(time.Duration(r.clock.Load())+now-tick, served+maxBacklog, r.duration)))
		tick = now
		if now-reported > time.Minute {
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
