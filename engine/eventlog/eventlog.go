package eventlog

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/logfold"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

const (
	// maxWaiting is the most bytes of events that wait for the database.
	maxWaiting = 4 << 20
	// reserve is extra room for events that belong to no channel, so that a flood of others cannot hide the end of an outage.
	reserve = 256 << 10
	// overhead is about what an event, or an attribute, takes besides its text.
	overhead = 200
	maxBatch = 500
	// batchInterval is the pause in which the next batch collects, and retryInterval the pause after a failed write.
	batchInterval, retryInterval = 100 * time.Millisecond, time.Second
	// closeTimeout is how long a stop waits for the database.
	closeTimeout = 2 * time.Second
)

// A Log buffers a node's events until they are stored. Logging never waits for the database.
type Log struct {
	db     *repository.DB
	node   string
	server slog.Handler
	folder *logfold.Handler
	wake   chan struct{}
	// writing lets one caller at a time take events from the head of waiting.
	writing sync.Mutex

	mu             sync.Mutex
	waiting        []telemetry.Event
	bytes, dropped int
	lastID         int64
}

// New returns the event log of a node whose own log is server.
func New(db *repository.DB, node string, server slog.Handler) *Log {
	l := &Log{db: db, node: node, server: server, wake: make(chan struct{}, 1), lastID: rand.Int64N(1 << 62)}
	l.folder = logfold.New(eventHandler{log: l})
	return l
}

// Logger writes to both logs. The attribute "reason" goes to the event log alone.
func (l *Log) Logger() *slog.Logger { return slog.New(teeHandler{l.server, l.folder}) }

func eventSize(e telemetry.Event) int {
	bytes := overhead + len(e.Kind) + len(e.Channel) + len(e.Device) + len(e.Text)
	for name, value := range e.Attributes {
		bytes += overhead + len(name) + len(value)
	}
	return bytes
}

func (l *Log) add(e telemetry.Event) {
	bytes := eventSize(e)
	room := maxWaiting
	if e.Kind != "" && e.Channel == "" {
		room += reserve
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes+bytes > room {
		l.dropped++
		return
	}
	l.lastID++
	e.ID = l.lastID
	e.Node = l.node
	l.waiting = append(l.waiting, e)
	l.bytes += bytes
	wake.Signal(l.wake)
}

// Run stores events until ctx ends. If a write fails, it passes the error to report, and retries.
func (l *Log) Run(ctx context.Context, report func(error)) {
	for backoff.Sleep(ctx, batchInterval) {
		if err := l.write(ctx); err != nil {
			report(err)
			backoff.Sleep(ctx, retryInterval)
			continue
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		}
	}
}

// write stores all buffered events.
func (l *Log) write(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	batch := l.advance(0)
	for len(batch) > 0 {
		if err := monitor.AddEvents(ctx, l.db, batch); err != nil {
			return err
		}
		dropped := l.takeDropped()
		if dropped > 0 {
			l.Logger().Warn("the event log had no room for some events", "event", "events.dropped", "dropped", dropped)
		}
		batch = l.advance(len(batch))
	}
	return nil
}

// takeDropped returns the number of dropped events, and resets it. It returns 0 while the buffer has no room for the warning.
func (l *Log) takeDropped() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes >= maxWaiting {
		return 0
	}
	dropped := l.dropped
	l.dropped = 0
	return dropped
}

// advance removes the given number of stored events from the buffer, and returns the next batch.
func (l *Log) advance(stored int) []telemetry.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.waiting[:stored] {
		l.bytes -= eventSize(e)
	}
	l.waiting = slices.Delete(l.waiting, 0, stored)
	return slices.Clone(l.waiting[:min(len(l.waiting), maxBatch)])
}

// Flush stores all events that have been logged so far, folded counts included.
func (l *Log) Flush(ctx context.Context) error {
	l.folder.Flush()
	return l.write(ctx)
}

// Close stores what is left, folded counts included, or says in the server's log how much it could not.
func (l *Log) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := l.Flush(ctx); err != nil {
		l.mu.Lock()
		lost := len(l.waiting) + l.dropped
		l.mu.Unlock()
		slog.New(l.server).Warn("the last events could not be stored", "dropped", lost, "cause", repository.Cause(err))
	}
}
