// Package eventlog stores the lines of a node's log that operators look for
// later: those with the attribute "event", and all warnings and errors.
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
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// maxWaiting is the most bytes of events that wait for the database.
	maxWaiting = 4 << 20
	// reserve is further room for the system's own kinds, so that a flood cannot hide the end of an outage.
	reserve = 256 << 10
	// overhead is about what an event, or an attribute, takes besides its text.
	overhead = 200
	maxSet   = 500
	// gather is the pause after a write, in which the next set gathers, and retry that after a failed one.
	gather, retry = 100 * time.Millisecond, time.Second
	// lastWrite is how long a stop waits for the database.
	lastWrite = 2 * time.Second
)

// A Log holds a node's events until they are stored. Logging never waits for the database.
type Log struct {
	db     *repository.DB
	node   string
	server slog.Handler
	folder *logfold.Handler
	wake   chan struct{}
	// writing lets one caller at a time take events from the head of waiting.
	writing sync.Mutex

	mu             sync.Mutex
	waiting        []repository.Event
	bytes, dropped int
	lastID         int64
}

// New returns the event log of a node whose own log is server.
func New(db *repository.DB, node string, server slog.Handler) *Log {
	l := &Log{db: db, node: node, server: server, wake: make(chan struct{}, 1), lastID: rand.Int64N(1 << 62)}
	l.folder = logfold.New(keeper{log: l})
	return l
}

// Logger writes to both logs. The attribute "reason" goes to the event log alone.
func (l *Log) Logger() *slog.Logger { return slog.New(fork{l.server, l.folder}) }

func weigh(e repository.Event) int {
	bytes := overhead + len(e.Kind) + len(e.Channel) + len(e.Device) + len(e.Text)
	for name, value := range e.Attributes {
		bytes += overhead + len(name) + len(value)
	}
	return bytes
}

func (l *Log) add(e repository.Event) {
	room, bytes := maxWaiting, weigh(e)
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
	e.ID, e.Node = l.lastID, l.node
	l.waiting, l.bytes = append(l.waiting, e), l.bytes+bytes
	wake.Nudge(l.wake)
}

// Run stores events until ctx ends. It tells failed of each write that fails, and tries that again.
func (l *Log) Run(ctx context.Context, failed func(error)) {
	for backoff.Sleep(ctx, gather) {
		if err := l.write(ctx); err != nil {
			failed(err)
			backoff.Sleep(ctx, retry)
			continue
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		}
	}
}

// write stores all that waits.
func (l *Log) write(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for set := l.advance(0); len(set) > 0; set = l.advance(len(set)) {
		if err := l.db.AddEvents(ctx, set); err != nil {
			return err
		}
		l.mu.Lock()
		dropped := 0
		if l.bytes < maxWaiting {
			dropped, l.dropped = l.dropped, 0
		}
		l.mu.Unlock()
		if dropped > 0 {
			l.Logger().Warn("the event log had no room for some events", "event", "events.dropped", "dropped", dropped)
		}
	}
	return nil
}

// advance forgets so many events, which are stored, and returns the next set.
func (l *Log) advance(stored int) []repository.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.waiting[:stored] {
		l.bytes -= weigh(e)
	}
	l.waiting = slices.Delete(l.waiting, 0, stored)
	return slices.Clone(l.waiting[:min(len(l.waiting), maxSet)])
}

// Close stores what is left, folded counts included, or says in the server's log how much it could not.
func (l *Log) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastWrite)
	defer cancel()
	l.folder.Flush()
	if err := l.write(ctx); err != nil {
		l.mu.Lock()
		lost := len(l.waiting) + l.dropped
		l.mu.Unlock()
		slog.New(l.server).Warn("the last events could not be stored", "dropped", lost, "cause", repository.Cause(err))
	}
}
