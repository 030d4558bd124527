package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// awaitVerdict waits until a node gives the channel c a verdict, with a first cause that has the text.
func awaitVerdict(t *testing.T, node *enginetest.Node, want inspect.Verdict, text string) (c inspect.ChannelStatus) {
	t.Helper()
	enginetest.Eventually(t, func() (err error) {
		c, err = node.Channel(t.Context(), "c")
		if err != nil {
			return err
		}
		matches := c.Verdict() == want && (text == "" || strings.Contains(c.Causes[0].Text, text))
		return unless(matches, "the channel is %s with %+v, want %s with %q", c.Verdict(), c.Causes, want, text)
	})
	return c
}

func TestAChannelThatFailsEveryMessageIsUnhealthyUntilOnePasses(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for name, c := range map[string]struct{ settings, device, cause string }{
		"synchronous":        {"mode: synchronous", "one", "no to the-body"},
		"purged":             {"", "one", "no to the-body"},
		"in the queue":       {`order_by: 'if .bad then error("no key in the-body") else "k" end'`, "q", "no key in the-body"},
		"with bodies erased": {"delete_body_on: [errored]", "one", "the last 5 messages failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(c.settings, one))
			const bad = `{"bad":true}`
			r.answer("one", devices.Fail(devices.Permanent(errors.New("no to the-body"))), bad)
			for range 5 {
				r.tap.Emit(t.Context(), enginetest.Message("", "", bad))
			}
			if name != "synchronous" {
				r.await(counts{Errored: 5})
				r.act(operate.BulkAction{Action: record.Purge, Filter: &record.Filter{State: record.Errored}})
				r.await(counts{})
			}
			before := awaitVerdict(t, r.Node, inspect.VerdictUnhealthy, "the last 5 messages failed").Causes

			r.restart()
			after := awaitVerdict(t, r.Node, inspect.VerdictUnhealthy, c.cause).Causes
			equal(t, "the number of causes", len(after), 1)
			equal(t, "the device", after[0].Device, c.device)
			equal(t, "the start after a restart", after[0].Since.Equal(before[0].Since), true)
			equal(t, "whether the cause quotes the message", strings.Contains(after[0].Text, "the-body"), name != "with bodies erased")
			viewed, err := r.As(account.Viewer).Channel(t.Context(), "c")
			r.must(err)
			if shown := fmt.Sprint(viewed.Causes, *viewed.Causes[0].Fault, after[0].Fault.Summary); strings.Contains(shown, "the-body") {
				t.Errorf("a viewer or an alert gets %s", shown)
			}

			r.send("", "{}")
			equal(t, "the need for attention", awaitVerdict(t, r.Node, inspect.VerdictRunning, "").NeedsAttention(), false)
		})
	}
}

// A switchedSource is a singleton that fails at each start while its flag is set.
type switchedSource struct {
	broken *atomic.Bool
	health func(error)
}

func (switchedSource) IsSingleton() bool { return true }

func (s switchedSource) Run(ctx context.Context, _ devices.Emit) error {
	if s.broken.Load() {
		return errors.New("no route")
	}
	s.health(nil)
	<-ctx.Done()
	return nil
}

func TestASourcesFaultKeepsItsStartAcrossNodesAndEndsWithThem(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	var broken atomic.Bool
	broken.Store(true)
	start := func(url, name string) *enginetest.Node {
		open := func(_ struct{}, env devices.Env) (devices.Source, error) {
			return switchedSource{&broken, env.Health}, nil
		}
		return enginetest.Start(t, enginetest.Setup{
			URL: url, Options: engine.Options{Node: name}, Channels: []string{channel("")},
			Kinds: []devices.Kind{devices.SourceKind("tap", "Fails while a test says so.", struct{}{}, open)},
		})
	}
	since := func(node *enginetest.Node, on string) (since time.Time) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			cause := awaitVerdict(t, node, inspect.VerdictUnhealthy, "no route").Causes[0]
			since = cause.Since
			return unless(fmt.Sprint(cause.Fault.Nodes) == "["+on+"]", "the fault is on %v, want %s", cause.Fault.Nodes, on)
		})
		return since
	}
	a := start("", "a")
	url := a.Setup.URL
	began := since(a, "a")
	a.Stop()
	a = start(url, "a")
	equal(t, "the start after a restart", since(a, "a").Equal(began), true)
	b := start(url, "b")
	equal(t, "the start on another node", since(b, "a").Equal(began), true)
	a.Stop()
	equal(t, "the start after a takeover", since(b, "b").Equal(began), true)

	b.Stop()
	broken.Store(false)
	c := start(url, "c")
	awaitOwner(t, c.MustQueue(t, "c", "q"))
	awaitVerdict(t, c, inspect.VerdictRunning, "")
}

func TestAPlainRetryBehindAPausedKeyComesFirst(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", slowOne))
	r.answer("one", devices.Fail(errors.New("deadlock")))
	r.must(r.q.PauseKey(t.Context(), "a", "ann", ""))
	r.send("a", "paused")
	ids := r.send("b", "fails", "behind")
	enginetest.Eventually(t, func() error {
		waits := r.status().Waits
		return unless(len(waits) == 2 && waits[0].Kind == inspect.Retrying && waits[1].Kind == inspect.KeyPaused, "the queue waits for %+v", waits)
	})
	equal(t, "the queue's blocker", fmt.Sprint(r.status().Blocker.ID), ids[0])
	equal(t, "the blocker of the message behind", fmt.Sprint(r.message(ids[1]).Blocker.ID), ids[0])
}
