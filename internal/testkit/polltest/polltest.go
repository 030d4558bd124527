// Package polltest runs a polling source in a real engine, and collects what it delivers.
package polltest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// Channel is the name of the rig's channel.
const Channel = "polled"

// A Rig is a node with one channel: the source, the queue store, and a device that keeps each body.
// That device refuses a body with the word poison.
type Rig struct {
	*enginetest.Node
	t    *testing.T
	kind string

	mu     sync.Mutex
	bodies []string
}

// A Setup has what a test may change. Its zero value has the defaults.
type Setup struct {
	// Queue has more settings of the queue, in YAML's flow style.
	Queue   string
	Options engine.Options
	Env     map[string]string
}

// Start runs a source with the settings, which are lines of YAML, until the test ends.
func Start(t *testing.T, kind devices.Kind, settings string, setup Setup) *Rig {
	t.Helper()
	r := &Rig{t: t, kind: kind.Type}
	r.Node = enginetest.Start(t, enginetest.Setup{
		Kinds:    []devices.Kind{kind, enginetest.Script(r.keep).Kind("keep")},
		Channels: []string{r.channel(settings, setup.Queue)},
		Options:  setup.Options,
		Env:      setup.Env,
	})
	return r
}

func (r *Rig) channel(settings, queue string) string {
	return fmt.Sprintf("name: %s\ndevices:\n- name: in\n  type: %s\n  %s\n- {name: store, type: queue, %s}\n- {name: out, type: keep}\n",
		Channel, r.kind, strings.ReplaceAll(settings, "\n", "\n  "), queue)
}

func (r *Rig) keep(_ context.Context, m *devices.Message) devices.Result {
	if strings.Contains(string(m.Body()), "poison") {
		return devices.Fail(devices.Permanent(fmt.Errorf("%s is refused", m.Body())))
	}
	text, err := formats.Text(m)
	if err != nil {
		return devices.Fail(devices.Permanent(err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bodies = append(r.bodies, string(text))
	return devices.Pass()
}

// Restart stops the node, and starts another on the same database. If settings is not empty, the source gets those.
func (r *Rig) Restart(settings string) {
	r.t.Helper()
	r.Stop()
	setup := r.Setup
	if settings != "" {
		setup.Channels = []string{r.channel(settings, "")}
	}
	r.Node = enginetest.Start(r.t, setup)
}

// Bodies returns what has been delivered, in order.
func (r *Rig) Bodies() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies)
}

// Want waits until exactly these bodies have been delivered, in this order. It then checks that a further poll adds nothing.
func (r *Rig) Want(bodies ...string) {
	r.t.Helper()
	check := func() error {
		if got := r.Bodies(); !slices.Equal(got, bodies) {
			return fmt.Errorf("got %d bodies, want %d:\n%.2000s\nwant\n%.2000s\nstatus: %+v",
				len(got), len(bodies), strings.Join(got, " "), strings.Join(bodies, " "), r.Status())
		}
		return nil
	}
	enginetest.Eventually(r.t, check)
	r.AwaitPoll()
	enginetest.Eventually(r.t, func() error {
		status, err := r.MustQueue(r.t, Channel, "store").Status(r.t.Context())
		if err == nil && status.Counts.Queued > 0 {
			return fmt.Errorf("%d messages are queued", status.Counts.Queued)
		}
		return err
	})
	if err := check(); err != nil {
		r.t.Fatal(err)
	}
}

// AwaitPoll waits until the source has ended two more steps, so that one began after the call.
func (r *Rig) AwaitPoll() {
	r.t.Helper()
	c, err := r.Node.Snapshot().Channel(Channel)
	if err != nil {
		r.t.Fatal(err)
	}
	for range 2 {
		since := time.Now()
		enginetest.Eventually(r.t, func() error {
			status, _ := c.Poller().PollStatus()
			if status.LastPoll.After(since) {
				return nil
			}
			c.Poller().PollNow()
			return fmt.Errorf("the source has not polled: %+v", status)
		})
	}
}

// Status returns the source's status, as the console shows it.
func (r *Rig) Status() inspect.PollStatus {
	r.t.Helper()
	status, err := r.Channel(r.t.Context(), Channel)
	if err != nil {
		r.t.Fatal(err)
	}
	return *status.Poll
}

// Await waits until the source's status passes a check. what names the check.
func (r *Rig) Await(what string, check func(inspect.PollStatus) bool) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if status := r.Status(); !check(status) {
			return fmt.Errorf("want %s, got %+v", what, status)
		}
		return nil
	})
}

// WantError waits until the source fails with an error that has the text.
func (r *Rig) WantError(text string) {
	r.t.Helper()
	r.Await("the error "+text, func(s inspect.PollStatus) bool {
		return !s.FailingSince.IsZero() && strings.Contains(s.LastError, text)
	})
}

// WantWaiting waits until the source gives a reason for waiting that has the text.
func (r *Rig) WantWaiting(text string) {
	r.t.Helper()
	r.Await("the reason "+text, func(s inspect.PollStatus) bool { return strings.Contains(s.Waiting, text) })
}

// Reset moves the cursor, as an operator would.
func (r *Rig) Reset(reset devices.CursorReset) {
	r.t.Helper()
	if _, _, err := r.ResetCursor(r.t.Context(), Channel, "test", reset); err != nil {
		r.t.Fatal(err)
	}
}

// WantErrored checks that the errored messages have reasons with these texts, in order.
func (r *Rig) WantErrored(reasons ...string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		listing := inspect.Listing{Filter: record.Filter{State: record.Errored}, Limit: 100}
		page, err := r.MustQueue(r.t, Channel, "store").Messages(r.t.Context(), listing)
		slices.Reverse(page.Messages)
		hasReason := func(m record.Summary, reason string) bool { return strings.Contains(m.Reason, reason) }
		if err == nil && !slices.EqualFunc(page.Messages, reasons, hasReason) {
			return fmt.Errorf("the errored messages are %+v, want %q", page.Messages, reasons)
		}
		return err
	})
}
