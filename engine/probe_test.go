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
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
)

// queueModes are the settings of a queue in strict order, with lanes and in batches.
func queueModes() map[string]string {
	return map[string]string{"strict": "", "lanes": "concurrency: 4", "batch": "mode: batch", "batch-lanes": "mode: batch, concurrency: 2"}
}

// beginOutage has the device one fail everything until the returned function is called. The outage then ends with the
// message first, since one that ends between two probes errors the earlier.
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
			r.act(engine.Order{Action: repository.Requeue, IDs: ids[1:3]})
			r.await(counts{Processed: 5})
			r.wantTrueCounts()
		})
	}
}

func TestAnOutageErrorsNothingAndKeepsTheOrder(t *testing.T) {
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
	t.Parallel()
	r := newRig(t, channel("concurrency: 2, on_error: hold", "- {name: one, type: one, retry: {attempts: 1}}\n"))
	r.answer("one", unanswered, "slow")
	ids := r.send("k", "slow", "next")
	r.awaitCalls("one", 2)
	r.send("other", "passes")
	r.await(counts{Processed: 1, Errored: 1, Queued: 1})
	equal(t, "the state", r.message(ids[0]).State, repository.Errored)
	equal(t, "whether the held message was sent", slices.Contains(r.seen("one"), "next"), false)
}

func TestAProbeThatIsRefusedKeepsItsPlace(t *testing.T) {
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

func TestALookupThatWasMadeAheadOfItsTurnIsMadeAgain(t *testing.T) {
	t.Parallel()
	var booked atomic.Int32
	lookup := lookupKind(func(m *devices.Message) devices.Result {
		m.SetBody(fmt.Appendf(nil, "%s after %d", m.Body(), booked.Load()))
		return devices.Pass()
	})
	r := newRigWith(t, enginetest.Setup{Kinds: []devices.Kind{lookup}, Channels: []string{channel("", "- {name: lookup, type: lookup}\n", one, two)}})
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
	t.Parallel()
	const gap = 300 * time.Millisecond
	r := newRig(t, channel(fmt.Sprint("throttle: [{min_gap: ", gap, "}]"), one))
	began := time.Now()
	var calls atomic.Int64
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if earlier := calls.Add(1) - 1; time.Since(began) < time.Duration(earlier)*gap {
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

func TestGiveUpAfterErrorsAMessageWhateverItsFailure(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]devices.Result{"outage": devices.Cancel(errors.New("503")), "doubtful": doubtful, "no answer": unanswered} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("", "- {name: one, type: one, retry: {give_up_after: 700ms}}\n"))
			r.answer("one", result)
			began := time.Now()
			id := r.send("k", "a")[0]
			r.awaitCalls("one", 1)
			r.restart()
			r.await(counts{Errored: 1})
			equal(t, "whether it waited", time.Since(began) >= 700*time.Millisecond, true)
			equal(t, "the reason", r.message(id).Reason, "gave up after 700ms: "+result.Reason)
		})
	}
}

func TestASynchronousQueueReturnsADoubtfulFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one))
	r.answer("one", devices.Fail(devices.Doubtful(devices.Transient(errors.New("500")))))
	verdict := r.tap.Emit(t.Context(), enginetest.Message("1", "k", "a"))[0]
	equal(t, "whether the source hears of a failure", devices.IsPermanent(verdict.Err), true)
	r.wantSeen("one", "a")
	equal(t, "the counts", r.status().Counts, counts{Returned: 1})
}

// The old owner's probe may have arrived, whatever the partner says to it later.
func TestAProbeWhoseAnswerWasLostCountsAsUnanswered(t *testing.T) {
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
	first.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "b" {
			<-ctx.Done()
		}
		return doubtful
	})
	ids := second.send("k", "a", "b", "c")
	first.awaitSeen("b")
	first.proxy.Partition()
	second.writeOff(first)
	owner, _ := heir(second, third)
	owner.await(counts{Processed: 2, Errored: 1})
	owner.wantSeen("one", "b", "c")
	equal(t, "the reason", owner.message(ids[0]).Reason, "a later message may have been delivered first: the partner answered 500")
	owner.wantTrueCounts()
}

func TestBadMessagesAtTwoDevicesDoNotBlockEachOther(t *testing.T) {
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

func TestANewOwnerErrorsWhatAProbeHasOvertaken(t *testing.T) {
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
	first.answer("one", doubtful, "a")
	cut := first.proxy.PartitionWithin("was sent directly after this one failed")
	second.send("k", "a", "b", "c")
	<-cut
	second.writeOff(first)
	owner, _ := heir(second, third)
	owner.await(counts{Processed: 2, Errored: 1})
	owner.wantSeen("one", "c")
}

func TestAProbeThatAStopCutsShortCountsAsUnanswered(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "b" {
			<-ctx.Done()
			return unanswered
		}
		return doubtful
	})
	ids := r.send("k", "a", "b")
	r.awaitSeen("b")
	r.must(r.q.PauseKey(t.Context(), "k", "ann", ""))
	r.Hurry()
	r.script("one", nil)
	r.restart()
	r.await(counts{Errored: 1, Queued: 1})
	equal(t, "the reason", r.message(ids[0]).Reason, "a later message may have been delivered first: the partner answered 500")
	r.must(r.q.ResumeKey(t.Context(), "k"))
	r.await(counts{Errored: 1, Processed: 1})
	r.wantSeen("one", "a", "b", "b")
}

func TestRetriesAreSpacedWhileThePartnerIsDown(t *testing.T) {
	t.Parallel()
	const keys, retries = 200, 40
	r := newRig(t, channel("concurrency: 8", one))
	var firstRetry, count atomic.Int64
	spent := make(chan time.Duration, 1)
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if m.Attempt == 1 {
			return doubtful
		}
		// The first retries may be under way before the partner counts as down.
		switch n := count.Add(1); {
		case n == 10:
			firstRetry.Store(time.Now().UnixNano())
		case n == 10+retries:
			spent <- time.Since(time.Unix(0, firstRetry.Load()))
		case n > 10+retries:
			return devices.Pass()
		}
		return doubtful
	})
	var messages []*devices.Message
	for _, n := range numbers(keys) {
		messages = append(messages, enginetest.Message("", n, n))
	}
	r.emit(messages...)
	if took := <-spent; took < retries*25*time.Millisecond {
		t.Errorf("%d retries took only %s", retries, took)
	}
	r.await(counts{Processed: keys})
}
