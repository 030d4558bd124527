package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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

func TestMessagesRunInOrderWithAndWithoutTheCache(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	for _, settings := range []string{"", "cache: 0", "cache: 1KB, batch: {max_count: 7, max_bytes: 10B}"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(settings, one))
			for part := range slices.Chunk(numbers(1200), 50) {
				r.send("", part...)
			}
			r.await(counts{Processed: 1200})
			r.wantSeen("one", numbers(1200)...)
			equal(t, "the waiting bytes", r.status().Counts.Bytes, 0)
		})
	}
}

func TestEachOutcomeEndsInItsState(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one, two)},
		Options: engine.Options{MaxBody: 100, Log: slog.New(slog.DiscardHandler)}})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch string(m.Body()) {
		case "filter":
			return devices.Filter("not wanted")
		case "fail":
			return devices.Fail(errors.New("no\x00good\xff"))
		case "panic":
			panic("boom")
		case "zero":
			return devices.Result{}
		case "log":
			m.Log(slog.LevelError, "logged an error")
		case "grow":
			m.SetBody(make([]byte, 101))
		}
		return devices.Pass()
	})
	cases := []struct {
		body   string
		state  record.State
		reason string
	}{
		{"filter", record.Filtered, "not wanted"},
		{"fail", record.Errored, "no\uFFFDgood\uFFFD"},
		{"panic", record.Errored, "the device panicked: boom"},
		{"zero", record.Errored, "the device gave no result"},
		{"log", record.Errored, "logged an error"},
		{"grow", record.Errored, "the device made a body of 101 bytes, above the limit of 100B"},
		{"pass", record.Processed, ""},
	}
	var ids []string
	for _, c := range cases {
		ids = append(ids, r.send("", c.body)...)
	}
	r.await(counts{Processed: 1, Filtered: 1, Errored: 5})
	for i, c := range cases {
		m := r.message(ids[i])
		equal(t, c.body+"'s state", m.State, c.state)
		equal(t, c.body+"'s reason", m.Reason, c.reason)
	}
	r.wantSeen("two", "pass")
}

func TestACancelKeepsTheOrderAndResumesAtItsDevice(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one, two))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(string(m.Body()) + "!"))
		m.SetMeta("by", devices.Text("one"))
		return devices.Pass()
	})
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte("spoilt"))
		return devices.Cancel(errors.New("503 Service Unavailable"))
	})
	ids := r.send("", "a", "b")
	r.awaitCalls("two", 3)
	r.await(counts{Queued: 2})
	for _, want := range []string{"Message " + ids[0], "device two", "503 Service Unavailable", "next try"} {
		if reason := r.status().WaitingReason; !strings.Contains(reason, want) {
			t.Errorf("the waiting reason %q lacks %q", reason, want)
		}
	}
	channels, err := r.Channels(t.Context())
	r.must(err)
	equal(t, "the channel's state", channels[0].State, inspect.Unhealthy)

	r.Stop()
	r.script("two", nil)
	r.restart()
	r.await(counts{Processed: 2})
	r.wantSeen("one", "a", "b")
	equalAll(t, "what two saw", slices.Compact(r.seen("two")), "a!", "b!")
	calls := r.callsOf("two")
	equal(t, "the idempotency key after a restart", calls[len(calls)-2].idempotencyKey, calls[0].idempotencyKey)
	if key := calls[0].idempotencyKey; key == calls[len(calls)-1].idempotencyKey || key == r.callsOf("one")[0].idempotencyKey {
		t.Error("two messages or two devices share an idempotency key")
	}
	m := r.message(ids[0])
	equalAll(t, "the history", historyOf(m), "one:pass", "two:cancel", "two:pass")
	equal(t, "the folded cancels", m.History[1].Repeats, len(calls)-3)
	equal(t, "the metadata", m.FinalMeta["by"], devices.Text("one"))
}

func TestRetriesAreCountedOverARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("", "- {name: one, type: one, retry: {attempts: 4, initial: 50ms, max: 100ms}}\n"))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch string(m.Body()) {
		case "flaky":
			return devices.Fail(errors.New("500"))
		case "rejected":
			return devices.Fail(devices.Permanent(errors.New("422")))
		}
		return devices.Pass()
	})
	r.send("", "flaky", "rejected", "fine")
	r.awaitCalls("one", 2)
	r.restart()
	r.await(counts{Processed: 1, Errored: 2})
	r.wantSeen("one", "flaky", "flaky", "flaky", "flaky", "rejected", "fine")
	equal(t, "the last attempt", r.callsOf("one")[3].attempt, 4)
}

func TestADelayLetsLaterMessagesPass(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one, two))
	until := time.Now().Add(time.Second)
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch {
		case string(m.Body()) == "never":
			return devices.Delay(time.Now().Add(time.Hour))
		case string(m.Body()) == "late" && !m.Woken:
			return devices.Delay(until)
		case m.Woken && time.Now().Before(until.Truncate(time.Microsecond)):
			return devices.Fail(errors.New("woken early"))
		}
		return devices.Pass()
	})
	ids := r.send("k", "never", "late", "prompt")
	r.awaitCalls("two", 1)
	r.restart()
	r.await(counts{Delayed: 1, Processed: 2})
	r.wantSeen("two", "prompt", "late")
	if reason := r.message(ids[0]).WaitingReason; !strings.Contains(reason, "delayed it until") {
		t.Errorf("the waiting reason is %q", reason)
	}
}

func TestATimeOutEndsTheCall(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", "- {name: one, type: one, timeout: 20ms}\n"))
	r.script("one", func(ctx context.Context, _ *devices.Message) devices.Result {
		<-ctx.Done()
		return devices.Fail(errors.New("no answer"))
	})
	id := r.send("", "a")[0]
	r.await(counts{Errored: 1})
	equal(t, "the reason", r.message(id).Reason, "timed out after 20ms: no answer")
}

func TestHistoryKeepsLogsRepliesAndBothBodiesAndMasksOnlyText(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	r := newRigWith(t, enginetest.Setup{
		Channels: []string{"description: ${secret:KEY}\n" + channel(`history_max_bytes: 30B`, one, two)},
		Env:      map[string]string{"KEY": "hunter2"},
		Options:  engine.Options{Log: slog.New(slog.NewTextHandler(&log, nil))},
	})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.Log(slog.LevelWarn, "key hunter2")
		m.Record(devices.Exchange{Request: "GET /hunter2", Status: "200 OK", Reply: []byte("hunter2 " + strings.Repeat("r", 40))})
		m.SetBody([]byte(string(m.Body()) + " hunter2 " + strings.Repeat("x", 40)))
		m.SetMeta("key", devices.Text("hunter2"))
		return devices.Pass()
	})
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		if m.Body()[0] == 'b' {
			panic("hunter2")
		}
		return devices.Pass()
	})
	ids := r.send("", "a", "b")
	r.await(counts{Processed: 1, Errored: 1})

	done := r.message(ids[0])
	step := done.History[0]
	equal(t, "the log line", step.Log[0].Level+" "+step.Log[0].Text, "warn key [redacted]")
	x := step.Exchange
	equal(t, "the exchange", fmt.Sprintf("{%s %s %s %t}", x.Request, x.Status, x.Reply, x.Cut),
		"{GET /[redacted] 200 OK [redacted] "+strings.Repeat("r", 19)+" true}")
	equal(t, "the body as received", r.body(ids[0], false), "a")
	equal(t, "the body as it left", r.body(ids[0], true), "a hunter2 "+strings.Repeat("x", 20))
	equal(t, "cut", done.Cut && done.Changed && done.FinalSize == 50, true)
	equal(t, "the body to resume with", r.body(ids[1], true), "b hunter2 "+strings.Repeat("x", 40))
	operator := r.As(account.Operator)
	done, err := operator.Message(t.Context(), ids[0])
	r.must(err)
	failed, err := operator.Message(t.Context(), ids[1])
	r.must(err)
	channels, err := r.Channels(t.Context())
	r.must(err)

	r.script("two", nil)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[1:]})
	r.await(counts{Processed: 2})
	equal(t, "what was resumed", r.seen("two")[2], "b hunter2 "+strings.Repeat("x", 40))
	r.Stop()
	if shown := fmt.Sprintf("%+v %+v %+v %s", done, failed, channels, log.String()); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in %s", shown)
	}
}
