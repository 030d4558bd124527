package sqs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A channel is a fake engine for one sqs-listen.
type channel struct {
	*listener
	t *testing.T
	// verdict gives each message's verdict. If it is nil, all are stored.
	verdict func(context.Context, *devices.Message) devices.Verdict
	stop    context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	emitted []*devices.Message
	stored  []string
	reports []error
}

func newChannel(t *testing.T, queue, endpoint string, settings ...string) *channel {
	t.Helper()
	c := &channel{t: t, done: make(chan struct{})}
	c.listener = open(t, ListenKind(), func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reports = append(c.reports, err)
	}, "queue: %q\nendpoint: %q\nwait: 1s\n%s", queue, endpoint, strings.Join(settings, "\n")).(*listener)
	return c
}

// start runs the listener. The end of the test also ends its grace period.
func (c *channel) start() *channel {
	ctx, stop := context.WithCancel(c.t.Context())
	c.stop = stop
	go func() {
		defer close(c.done)
		if err := c.Run(devices.WithGrace(ctx, c.t.Context()), c.emit); err != nil {
			c.t.Errorf("Run returned %v", err)
		}
	}()
	c.t.Cleanup(func() { <-c.done })
	return c
}

func (c *channel) awaitStop() {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(20 * time.Second):
		c.t.Fatal("the listener did not stop")
	}
}

func (c *channel) emit(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
	verdicts := make([]devices.Verdict, len(messages))
	for i, m := range messages {
		c.mu.Lock()
		c.emitted = append(c.emitted, m)
		c.mu.Unlock()
		verdicts[i].Err = ctx.Err()
		if verdicts[i].Err == nil && c.verdict != nil {
			verdicts[i] = c.verdict(ctx, m)
		}
		if verdicts[i].Err == nil && !verdicts[i].Duplicate {
			c.mu.Lock()
			c.stored = append(c.stored, string(m.Body()))
			c.mu.Unlock()
		}
	}
	return verdicts
}

func (c *channel) emits() []*devices.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.emitted)
}

func (c *channel) awaitEmits(n int) []*devices.Message {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d messages are emitted", n), func() bool { return len(c.emits()) >= n })
	return c.emits()
}

func (c *channel) bodies() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.stored)
}

// lastHealth returns the latest report: a cause, "healthy", or "" before the first.
func (c *channel) lastHealth() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reports) == 0 {
		return ""
	}
	if err := c.reports[len(c.reports)-1]; err != nil {
		return err.Error()
	}
	return "healthy"
}

func (c *channel) awaitHealth(part string) string {
	c.t.Helper()
	var health string
	eventually(c.t, "the health says "+part, func() bool {
		health = c.lastHealth()
		return strings.Contains(health, part)
	})
	return health
}

func (c *channel) wantAlwaysHealthy() {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.reports, func(err error) bool { return err != nil }); i >= 0 {
		c.t.Errorf("the listener was unhealthy: %v", c.reports[i])
	}
}

func awaitEmpty(t *testing.T, s *sqstest.Server, queueURL string) {
	t.Helper()
	eventually(t, "the queue is empty", func() bool { return s.Depth(t, queueURL) == 0 })
}
