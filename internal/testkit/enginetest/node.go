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
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/node"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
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
	Alerts   alert.Options
}

// A Node is a running node, with the operations of an administrator.
type Node struct {
	*node.Node
	*operate.Operator
	// Setup has its URL filled in, so starting it again is a restart.
	Setup Setup
	// Stop stops the node gracefully, as a signal would. StopNow stops it at once, as a second signal would. Both
	// wait until it has stopped.
	Stop, StopNow func()
	files         atomic.Pointer[[]string]
}

// Start runs a node until it is stopped or the test ends.
func Start(t testing.TB, s Setup) *Node {
	t.Helper()
	if s.URL == "" {
		s.URL = pgtest.MigratedURL(t, func(url string) error {
			_, err := repository.Migrate(context.Background(), url, nil)
			return err
		})
	}
	loader := config.Loader{Kinds: s.Kinds, Env: func(name string) (string, bool) {
		value, ok := s.Env[name]
		return value, ok
	}}
	n := &Node{Setup: s}
	n.files.Store(&s.Channels)
	load := func() (channels []*config.Channel, findings config.Findings) {
		for i, text := range *n.files.Load() {
			parsed, found := loader.ParseAll(fmt.Sprintf("channel-%d.yaml", i), []byte(text), "")
			channels = append(channels, parsed...)
			findings = append(findings, found...)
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
	e, err := node.New(context.Background(), db, channels, options, s.Alerts)
	if err != nil {
		db.Close()
		t.Fatal(err)
	}

	running, stop := context.WithCancel(context.Background())
	graceful, hurry := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- e.Run(running, graceful) }()
	n.Node = e
	n.Operator = e.As(account.Administrator)
	n.Stop = sync.OnceFunc(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		e.Close()
		db.Close()
	})
	n.StopNow = func() {
		hurry()
		n.Stop()
	}
	t.Cleanup(n.StopNow)
	return n
}

// As returns the operations of another role.
func (n *Node) As(role account.Role) *operate.Operator { return n.Node.As(role) }

// Rewrite replaces the texts that the next reload reads.
func (n *Node) Rewrite(channels ...string) { n.files.Store(&channels) }

// MustQueue returns a queue that the node's channels have.
func (n *Node) MustQueue(t testing.TB, channel, name string) *operate.Queue {
	t.Helper()
	q, err := n.Queue(channel, name)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// Enqueue stores a message with a key, and returns its id.
func Enqueue(t testing.TB, q *operate.Queue, key, body string) string {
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
func AwaitCounts(t testing.TB, q *operate.Queue, want record.Counts) {
	t.Helper()
	AwaitCountsWithin(t, time.Minute, q, want)
}

// AwaitCountsWithin is [AwaitCounts] with another limit than a minute.
func AwaitCountsWithin(t testing.TB, limit time.Duration, q *operate.Queue, want record.Counts) {
	t.Helper()
	eventually(t, limit, func() error {
		status, err := q.Status(context.Background())
		if err != nil {
			return err
		}
		want.Bytes = status.Counts.Bytes
		if status.Counts != want {
			return fmt.Errorf("the counts are %+v, want %+v; waiting: %q", status.Counts, want, status.WaitingReason)
		}
		return nil
	})
}

// Eventually waits until check returns nil, and fails the test with its last
// error if that takes more than a minute.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	eventually(t, time.Minute, check)
}

func eventually(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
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
