// Package enginetest runs a real engine on a real database for a test, with
// devices that the test scripts.
package enginetest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

// A Setup describes a node.
type Setup struct {
	// URL is the database. If it is empty the node gets a new one, from [pgtest.URL].
	URL string
	// Channels are the texts of channel files.
	Channels []string
	Kinds    []devices.Kind
	Env      map[string]string
	Options  engine.Options
}

// A Node is a running engine.
type Node struct {
	*engine.Engine
	// Setup has its URL filled in, so starting it again is a restart.
	Setup Setup
	// Stop ends the node as a signal would, and Hurry as a second signal. Both wait.
	Stop, Hurry func()
	files       atomic.Pointer[[]string]
}

// Start runs a node until it is stopped or the test ends.
func Start(t testing.TB, s Setup) *Node {
	t.Helper()
	if s.URL == "" {
		s.URL = pgtest.URL(t)
	}
	loader := config.Loader{Kinds: s.Kinds, Env: func(name string) (string, bool) {
		value, ok := s.Env[name]
		return value, ok
	}}
	n := &Node{Setup: s}
	n.files.Store(&s.Channels)
	load := func() (channels []*config.Channel, findings config.Findings) {
		for i, text := range *n.files.Load() {
			channel, found := loader.Parse(fmt.Sprintf("channel-%d.yaml", i), []byte(text))
			channels, findings = append(channels, channel), append(findings, found...)
		}
		return channels, findings
	}
	channels, findings := load()
	if findings != nil {
		t.Fatalf("the channel has findings: %v", findings)
	}
	db, err := repository.Open(context.Background(), s.URL)
	if err != nil {
		t.Fatal(err)
	}
	options := s.Options
	options.Load = load
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	e, err := engine.New(context.Background(), db, channels, options)
	if err != nil {
		db.Close()
		t.Fatal(err)
	}

	running, stop := context.WithCancel(context.Background())
	patient, hurry := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- e.Run(running, patient) }()
	n.Engine = e
	n.Stop = sync.OnceFunc(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		e.Close()
		db.Close()
	})
	n.Hurry = func() {
		hurry()
		n.Stop()
	}
	t.Cleanup(n.Hurry)
	return n
}

// Rewrite replaces the texts that the next reload reads.
func (n *Node) Rewrite(channels ...string) { n.files.Store(&channels) }

// MustQueue returns a queue that the node's channels have.
func (n *Node) MustQueue(t testing.TB, channel, name string) *engine.Queue {
	t.Helper()
	q, err := n.Queue(channel, name)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// Enqueue stores a message with a key, and returns its id.
func Enqueue(t testing.TB, q *engine.Queue, key, body string) string {
	t.Helper()
	m := devices.NewMessage([]byte(body))
	m.Key = key
	id, _, err := q.Enqueue(context.Background(), m)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// AwaitCounts waits until the queue has exactly these counts. It ignores Bytes.
func AwaitCounts(t testing.TB, q *engine.Queue, want repository.Counts) {
	t.Helper()
	Eventually(t, func() error {
		status, err := q.Status(context.Background())
		if err != nil {
			return err
		}
		if want.Bytes = status.Counts.Bytes; status.Counts != want {
			return fmt.Errorf("the counts are %+v, want %+v; waiting: %q", status.Counts, want, status.WaitingReason)
		}
		return nil
	})
}

// Eventually waits until check returns nil, and fails the test with its last
// error if that takes more than a minute.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for wait := time.Millisecond; ; wait = min(2*wait, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(wait)
	}
}
