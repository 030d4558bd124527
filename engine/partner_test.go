package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const (
	cannotTell = "The message or the partner may be at fault."
	// slowOne is the device one, which waits an hour after a first failure.
	slowOne = "- {name: one, type: one, retry: {attempts: 9, initial: 1h, max: 1h}}\n"
	// onceOne has used its attempts after a first failure.
	onceOne = "- {name: one, type: one, retry: {attempts: 1}}\n"
)

func notFound() devices.Result {
	return devices.Fail(devices.Doubtful(errors.New("404 for the-body")))
}

func noAnswer() devices.Result { return devices.Fail(devices.Unanswered(errors.New("timed out"))) }

// awaitSituation waits until a message waits for its partner in one way, and its reason has the words.
func (r *rig) awaitSituation(id string, want inspect.Situation, words ...string) (m *inspect.Message) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		m = r.message(id)
		if m.Failing == nil || m.Failing.Situation != want {
			return fmt.Errorf("the message is %s with %+v, want %s: %s", m.State, m.Failing, want, m.WaitingReason)
		}
		for _, part := range words {
			if !strings.Contains(m.WaitingReason, part) {
				return fmt.Errorf("the reason lacks %q: %s", part, m.WaitingReason)
			}
		}
		return nil
	})
	return m
}

// faultOfOne returns the fault of the device one, and checks that the channel's state and the metrics agree.
func faultOfOne(t *testing.T, node *enginetest.Node) *health.Fault {
	t.Helper()
	c, err := node.Channel(t.Context(), "c")
	if err != nil {
		t.Fatal(err)
	}
	fault := c.Devices[2].Fault
	equal(t, "whether the channel is unhealthy", c.State == inspect.Unhealthy && c.Problems().Unhealthy == 1, fault != nil)
	equal(t, "the health in the metrics", node.Readings(t.Context()).Devices[1].Healthy, fault == nil)
	return fault
}

func TestAMessageSaysWhatSluiceWaitsToLearn(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		settings, device string
		result           devices.Result
		// keys has a letter for each message.
		keys      string
		situation inspect.Situation
		words     string
	}{
		"outage": {"", one, devices.CancelUntil(errors.New("too many requests"), time.Now().Add(time.Hour)),
			"a", inspect.Outage, "The device has been failing since"},
		"attempts":   {"", slowOne, notFound(), "aa", inspect.UsingAttempts, cannotTell},
		"alone":      {"", one, notFound(), "a", inspect.NoOtherMessage, cannotTell + " The next message will show which"},
		"probing":    {"", one, notFound(), "ab", inspect.TryingLater, "Later messages are tried to find out"},
		"other keys": {"concurrency: 2", one, notFound(), "ab", inspect.TryingOtherKeys, "Messages of other keys will show which"},
		"hold": {"concurrency: 2, on_error: hold", one, notFound(), "aa", inspect.Holding,
			"on_error: hold, no later message is tried"},
		"no answer": {"", onceOne, noAnswer(), "ab", inspect.NoAnswer, "so the partner may have the message"},
		"giving up": {"", "- {name: one, type: one, retry: {attempts: 1, give_up_after: 1h}}\n",
			notFound(), "a", inspect.NoOtherMessage, "Its give_up_after ends at"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(c.settings, c.device))
			r.answer("one", c.result)
			var ids []string
			for _, key := range c.keys {
				ids = append(ids, r.send(string(key), "m")...)
			}
			m := r.awaitSituation(ids[0], c.situation, c.words, "failing since", c.result.Reason)
			equal(t, "a time to give up", m.Failing.GiveUpAt.Equal(m.Failing.Since.Add(time.Hour)), name == "giving up")
			if s := r.status(); !strings.Contains(s.WaitingReason, c.words) || len(s.Failing) != 1 || s.Blocker.ID != m.ID {
				t.Fatalf("the queue says %q, with %+v", s.WaitingReason, s.Failing)
			}
			if c.situation == inspect.TryingLater {
				probe := r.awaitSituation(ids[1], inspect.TriedAhead, "It is behind message "+ids[0],
					"tried ahead of its turn, and keeps its place")
				equal(t, "a next try of its own", probe.Failing.NextAttempt.IsZero(), true)
			}

			channel, err := r.As(account.Viewer).Channel(t.Context(), "c")
			r.must(err)
			queue := channel.Devices[1].Queue
			shown := channel.Devices[2].Fault.Cause + queue.WaitingReason + queue.Failing[0].LastAnswer
			if strings.Contains(shown, c.result.Reason) {
				t.Fatalf("a viewer sees %s", shown)
			}
		})
	}
}

// A lineLog keeps the lines of a log.
type lineLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lineLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *lineLog) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func TestADeviceIsUnhealthyWhileADoubtfulFailureWaits(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "batch"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			h, log := newHook(t), new(lineLog)
			alerts := quickAlerts(config.Destination{Webhook: devices.Secret(h.url)})
			options := engine.Options{Node: "a", Log: slog.New(slog.NewTextHandler(log, nil))}
			settings := "concurrency: 2, alerts: [{when: unhealthy_device, for: 100ms, clear_after: 0}], mode: " + mode
			r := newRigWith(t, enginetest.Setup{Options: options, Alerts: alerts, Channels: []string{channel(settings, slowOne)}})
			r.answer("one", notFound(), "bad")
			id := r.send("a", "bad")[0]
			since := r.awaitSituation(id, inspect.UsingAttempts).Failing.Since
			summary := h.await(t, "unhealthy_device opened")[0].Summary
			if !strings.Contains(summary, since.UTC().Format(time.DateTime)) || !strings.Contains(summary, cannotTell) ||
				strings.Contains(summary, "the-body") {
				t.Fatalf("the alert says %q", summary)
			}

			r.send("b", "good")
			r.await(counts{Queued: 1, Processed: 1})
			equal(t, "the start after a pass", faultOfOne(t, r.Node).Since.Equal(since), true)
			equal(t, "an all-clear in the log", log.has("device.healthy"), false)
			r.restart()
			equal(t, "the start after a restart", faultOfOne(t, r.Node).Since.Equal(since), true)
			awaitOwner(t, r.q)
			setup := r.Setup
			setup.Options.Node = "b"
			peer := enginetest.Start(t, setup)
			equal(t, "the cause on another node", faultOfOne(t, peer).Cause, "404 for the-body")

			_, err := peer.RetryNow(t.Context(), id, operate.MessageCommand{By: "ann"})
			r.must(err)
			r.awaitSituation(id, inspect.UsingAttempts, "after attempt 2 ")
			h.await(t, "unhealthy_device opened")
			_, err = peer.ErrorNow(t.Context(), id, operate.MessageCommand{By: "ann"})
			r.must(err)
			h.await(t, "unhealthy_device opened", "unhealthy_device recovered")
			equal(t, "the faults", [2]*health.Fault{faultOfOne(t, r.Node), faultOfOne(t, peer)}, [2]*health.Fault{})
			enginetest.Eventually(t, func() error {
				if !log.has("device.healthy") {
					return errors.New("the log has no all-clear")
				}
				return nil
			})
		})
	}
}

func TestADeviceIsHealthyOnceTheBadMessageIsErrored(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", notFound(), "bad")
	r.awaitSituation(r.send("", "bad")[0], inspect.NoOtherMessage)
	r.send("", "good")
	r.await(counts{Processed: 1, Errored: 1})
	equal(t, "the fault", faultOfOne(t, r.Node), nil)
}

func TestAQueueReportsAFailingPartnerBehindItsFirstMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("concurrency: 2", slowOne))
	r.answer("one", notFound())
	r.must(r.q.PauseKey(t.Context(), "a", "ann", ""))
	r.send("a", "paused")
	id := r.send("b", "bad")[0]
	r.awaitSituation(id, inspect.UsingAttempts)
	if s := r.status(); !strings.Contains(s.WaitingReason, "paused by ann") || !strings.HasPrefix(s.WaitingReason, "Message "+id+" is retrying") {
		t.Fatalf("the queue says %q", s.WaitingReason)
	}
	r.must(r.q.Pause(t.Context(), "ann", ""))
	equal(t, "a next try in a paused queue", r.status().Failing[0].NextAttempt.IsZero(), true)
}
