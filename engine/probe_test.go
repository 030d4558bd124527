package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// queueModes are the settings of a queue in strict order, with lanes and in batches.
func queueModes() map[string]string {
	return map[string]string{"strict": "", "lanes": "concurrency: 4", "batch": "mode: batch", "batch-lanes": "mode: batch, concurrency: 2"}
}

// beginOutage makes the device one fail every message until end is called. The outage then ends at the next call
// with the body first. If it ended between two probes, the earlier message would be errored.
func (r *rig) beginOutage(first string) (end func()) {
	var ending, ended atomic.Bool
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if ending.Load() && string(m.Body()) == first {
			ended.Store(true)
		}
		if ended.Load() {
			return devices.Pass()
		}
		return doubtful
	})
	return func() { ending.Store(true) }
}

func (r *rig) awaitSeen(body string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		return unless(slices.Contains(r.seen("one"), body), "the device one has not seen %q", body)
	})
}

func TestABadMessageIsErroredWhenTheNextInLinePasses(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for name, settings := range queueModes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(settings, one, two))
			r.answer("two", doubtful, "bad 1", "bad 2")
			ids := r.send("k", "a", "bad 1", "bad 2", "b", "c")
			r.await(counts{Processed: 3, Errored: 2})
			seen := r.seen("two")
			equalAll(t, "the calls from the first pass on", seen[slices.Index(seen, "b"):], "b", "c")
			r.wantSeen("one", "a", "bad 1", "bad 2", "b", "c")

			for _, id := range ids[1:3] {
				equal(t, "the reason", r.message(id).Reason, "the partner answered 500")
			}
			r.script("two", nil)
			r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[1:3]})
			r.await(counts{Processed: 5})
			r.wantTrueCounts()
		})
	}
}

func TestAnOutageErrorsNothingAndKeepsTheOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	for name, settings := range queueModes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(settings, one, two))
			end := r.beginOutage("0")
			r.send("k", numbers(6)...)
			r.awaitSeen("2")
			equal(t, "the errors", r.status().Counts.Errored, 0)
			end()
			r.await(counts{Processed: 6})
			r.wantSeen("two", numbers(6)...)
		})
	}
}

func TestAMessageIsNotOvertakenWithoutAnAnswerOrUnderAHold(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		settings, key string
		first         devices.Result
	}{
		"no answer":                   {"", "k", unanswered},
		"no answer, with lanes":       {"concurrency: 4", "k", unanswered},
		"no answer, a batch, no keys": {"mode: batch", "", unanswered},
		"hold":                        {"on_error: hold", "k", doubtful},
		"hold, a batch, no keys":      {"on_error: hold, mode: batch", "", doubtful},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(c.settings, "- {name: one, type: one, retry: {attempts: 2, initial: 1ms}}\n"))
			r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
				switch {
				case string(m.Body()) != "a" || m.Attempt > 4:
					return devices.Pass()
				case m.Attempt == 1:
					return c.first
				}
				return doubtful
			})
			r.send(c.key, "a", "b")
			r.await(counts{Processed: 2})
			r.wantSeen("one", "a", "a", "a", "a", "a", "b")
		})
	}
}

func TestOtherKeysShowThatAMessageWithoutAnAnswerIsBad(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	r := newRig(t, channel("concurrency: 2, on_error: hold", "- {name: one, type: one, retry: {attempts: 1}}\n"))
	r.answer("one", unanswered, "slow")
	ids := r.send("k", "slow", "next")
	r.awaitCalls("one", 2)
	r.send("other", "passes")
	r.await(counts{Processed: 1, Errored: 1, Queued: 1})
	equal(t, "the state", r.message(ids[0]).State, record.Errored)
	equal(t, "whether the held message was sent", slices.Contains(r.seen("one"), "next"), false)
}

func TestAProbeThatIsRefusedStaysQueued(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	r := newRig(t, channel("", one, two))
	var recovered, created atomic.Bool
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch body := string(m.Body()); {
		case body == "create" && !recovered.Load():
			return doubtful
		case body == "cancel" && !created.Load():
			recovered.Store(true)
			return devices.Fail(devices.Permanent(errors.New("no such order")))
		}
		created.Store(true)
		return devices.Pass()
	})
	r.send("k", "create", "cancel")
	r.await(counts{Processed: 2})
	r.wantSeen("two", "create", "cancel")
}

func TestAProbeThatFailsAfterThePartnerTookItIsNotSentAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "a" {
			return doubtful
		}
		result := devices.Fail(devices.Permanent(errors.New("its reply cannot be kept")))
		result.Taken = true
		return result
	})
	r.send("k", "a", "b")
	r.await(counts{Errored: 2})
	r.wantSeen("one", "a", "b")
}

// lookupKind is a destination that changes nothing outside.
func lookupKind(look func(*devices.Message) devices.Result) devices.Kind {
	return devices.DestinationKind("lookup", "Looks something up.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		return enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
			result := look(m)
			result.ReadOnly = true
			return result
		}), nil
	})
}

func TestALookupThatWasMadeForAProbeIsRepeated(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	var booked atomic.Int32
	lookup := lookupKind(func(m *devices.Message) devices.Result {
		m.SetBody(fmt.Appendf(nil, "%s after %d", m.Body(), booked.Load()))
		return devices.Pass()
	})
	r := newRigWith(t, enginetest.Setup{
		Kinds: []devices.Kind{lookup}, Channels: []string{channel("", "- {name: lookup, type: lookup}\n", one, two)},
	})
	var probed atomic.Bool
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if !probed.Load() {
			probed.Store(strings.HasPrefix(string(m.Body()), "b"))
			return doubtful
		}
		booked.Add(1)
		return devices.Pass()
	})
	r.send("k", "a", "b")
	r.await(counts{Processed: 2})
	r.wantSeen("two", "a after 0", "b after 1")
}

func TestAPausedKeyIsNotSentAsAProbe(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", doubtful, "bad")
	r.must(r.q.PauseKey(t.Context(), "paused", "ann", ""))
	r.emit(enginetest.Message("", "k", "bad"), enginetest.Message("", "paused", "waits"), enginetest.Message("", "k", "good"))
	r.await(counts{Processed: 1, Errored: 1, Queued: 1})
	equal(t, "whether the paused message was sent", slices.Contains(r.seen("one"), "waits"), false)
	r.must(r.q.ResumeKey(t.Context(), "paused"))
	r.await(counts{Processed: 2, Errored: 1})
}

func TestProbesKeepToTheThrottle(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	const gap = 300 * time.Millisecond
	r := newRig(t, channel(fmt.Sprint("throttle: [{min_gap: ", gap, "}]"), one))
	began := time.Now()
	var calls atomic.Int64
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		earlier := calls.Add(1) - 1
		if time.Since(began) < time.Duration(earlier)*gap {
			t.Errorf("call %d came after %s", earlier+1, time.Since(began))
		}
		if string(m.Body()) == "bad" {
			return doubtful
		}
		return devices.Pass()
	})
	r.send("k", "bad", "good", "next")
	r.await(counts{Processed: 2, Errored: 1})
}

func TestASynchronousQueueReturnsADoubtfulFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one))
	r.answer("one", devices.Fail(devices.Doubtful(devices.Transient(errors.New("500")))))
	verdict := r.tap.Emit(t.Context(), enginetest.Message("1", "k", "a"))[0]
	equal(t, "whether the source hears of a failure", devices.IsPermanent(verdict.Err), true)
	r.wantSeen("one", "a")
	equal(t, "the counts", r.status().Counts, counts{Returned: 1})
}

func TestBadMessagesAtTwoDevicesDoNotBlockEachOther(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	for name, settings := range queueModes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(settings, one, two))
			r.answer("two", doubtful, "bad at two")
			r.answer("one", doubtful, "bad at one")
			r.send("k", "bad at two", "bad at one", "a", "b")
			r.await(counts{Processed: 2, Errored: 2})
			for _, device := range []string{"one", "two"} {
				seen := r.seen(device)
				equalAll(t, "the calls of "+device+" from the first pass on", seen[slices.Index(seen, "a"):], "a", "b")
			}
			r.wantTrueCounts()
		})
	}
}

func TestAProbeWhoseLookupFailsDoubtfullyDoesNotBlockTheQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	lookup := lookupKind(func(m *devices.Message) devices.Result {
		if string(m.Body()) == "unknown" {
			return doubtful
		}
		return devices.Pass()
	})
	r := newRigWith(t, enginetest.Setup{Kinds: []devices.Kind{lookup}, Channels: []string{channel("", "- {name: lookup, type: lookup}\n", one)}})
	r.answer("one", doubtful, "bad")
	r.send("k", "bad", "unknown", "a")
	r.await(counts{Processed: 1, Errored: 2})
	seen := r.seen("one")
	equalAll(t, "the calls from the first pass on", seen[slices.Index(seen, "a"):], "a")
}
