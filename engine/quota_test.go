package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func (r *rig) wantNoRoom(q *engine.Queue, body, cause string) {
	r.t.Helper()
	_, _, err := q.Enqueue(r.t.Context(), devices.NewMessage([]byte(body)))
	if !errors.Is(err, engine.ErrFull) || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("enqueueing %q gave %v, want a refusal because %s", body, err, cause)
	}
}

// A doneWatcher tells when somebody first waits on it.
type doneWatcher struct {
	context.Context
	asked func()
}

func (w doneWatcher) Done() <-chan struct{} {
	w.asked()
	return w.Context.Done()
}

// sendBlocked starts a sender, and returns once it has come. The function waits for its verdicts.
func (r *rig) sendBlocked(bodies ...string) (wait func()) {
	var messages []*devices.Message
	for _, body := range bodies {
		messages = append(messages, enginetest.Message("", "", body))
	}
	came, verdicts := make(chan struct{}), make(chan []devices.Verdict, 1)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	go func() {
		defer cancel()
		verdicts <- r.tap.Emit(doneWatcher{ctx, sync.OnceFunc(func() { close(came) })}, messages...)
	}()
	<-came
	return func() {
		r.t.Helper()
		for _, v := range <-verdicts {
			r.must(v.Err)
		}
	}
}

// awaitLine waits until a sender is blocked at a quota of bytes. An empty body fits any, and is refused only then.
func (r *rig) awaitLine(q *engine.Queue) (admitted int64) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		_, _, err := q.Enqueue(r.t.Context(), devices.NewMessage(nil))
		if errors.Is(err, engine.ErrFull) {
			return nil
		}
		r.must(err)
		admitted++
		return errors.New("no sender is blocked")
	})
	return admitted
}

func TestAQueuesQuotaCapsCountAndBytesOfWhatWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("quota: {messages: 3, bytes: 10B}", one))
	r.script("one", endAsNamed)
	r.send("", "fail", "far above the whole quota", "delay")
	r.await(counts{Errored: 1, Processed: 1, Delayed: 1})
	r.must(r.q.Pause(t.Context(), "ops", ""))
	r.wantNoRoom(r.q, "123456", "c/q is full")
	r.send("", "1", "2")
	r.wantNoRoom(r.q, "3", "c/q is full")
	equal(t, "full", r.status().Full, true)
	equal(t, "the bytes that wait", r.status().Counts.Bytes, 7)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := r.tap.Emit(ctx, enginetest.Message("", "", "gave up"))[0].Err; err == nil || devices.IsPermanent(err) {
		t.Fatalf("a sender that gave up was told %v, and must keep its message", err)
	}
	r.must(r.q.Resume(t.Context()))
	r.send("", "3")
	r.await(counts{Errored: 1, Processed: 4, Delayed: 1})
}

func TestTheServersQuotaIsExactOverQueuesAndNodes(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{
		Channels: []string{channel("disabled: true"), queueChannel("d", "disabled: true")},
		Options:  engine.Options{Quota: repository.Quota{Messages: 7}},
	})
	queues := []*engine.Queue{r.q, enginetest.Start(t, r.Setup).MustQueue(t, "d", "q")}
	var senders sync.WaitGroup
	var admitted atomic.Int32
	for i := range 20 {
		senders.Go(func() {
			if _, _, err := queues[i%2].Enqueue(t.Context(), devices.NewMessage(nil)); err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, engine.ErrFull) {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	equal(t, "admitted", admitted.Load(), 7)
	r.wantNoRoom(r.q, "", "the server has reached its quota")
}

func TestBlockedSendersGoOnInTheOrderTheyCame(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		server   repository.Quota
	}{
		"queue":  {settings: "quota: {bytes: 2B}"},
		"server": {server: repository.Quota{Bytes: 2}},
		"both":   {"quota: {bytes: 3B}", repository.Quota{Bytes: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigWith(t, enginetest.Setup{Channels: []string{channel(c.settings, one)}, Options: engine.Options{Quota: c.server}})
			r.must(r.q.Pause(t.Context(), "ops", ""))
			r.send("", "a")
			waits := []func(){r.sendBlocked("bb", "cc", "dd")}
			probes := r.awaitLine(r.q)
			waits = append(waits, r.sendBlocked("e"), r.sendBlocked("ffff", "g"), r.sendBlocked("h"))
			r.await(counts{Queued: 1 + probes})
			r.must(r.q.Resume(t.Context()))
			for _, wait := range waits {
				wait()
			}
			r.await(counts{Processed: 8 + probes})
			equal(t, "the order", strings.Join(r.seen("one"), ""), "abbccddeffffgh")
		})
	}
}

func TestAFullQueueDoesNotRefuseWhatItHasStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("quota: {messages: 1}, disabled: true"))
	first, _, err := r.q.Enqueue(t.Context(), enginetest.Message("m1", "", "a"))
	r.must(err)
	again, duplicate, err := r.q.Enqueue(t.Context(), enginetest.Message("m1", "", "a"))
	r.must(err)
	equal(t, "the repeat is the first", duplicate && again == first, true)
}

func TestALostReplyTurnsNoStoredMessageIntoARefusal(t *testing.T) {
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	const settings = "quota: {bytes: 1B}, disabled: true"
	channels := []string{channel(settings)}
	// The cut may strike another connection, so it gets several chances.
	for _, n := range numbers(6) {
		channels = append(channels, queueChannel("d"+n, settings))
	}
	r := newRigWith(t, enginetest.Setup{URL: proxy.URL, Channels: channels})
	for _, n := range numbers(6) {
		q := r.queueAt("d" + n + "/q")
		enginetest.Enqueue(t, q, "", "")
		proxy.LoseNextReply()
		enginetest.Enqueue(t, q, "", "a")
		proxy.Mend()
		enginetest.AwaitCounts(t, q, counts{Queued: 2})
	}
}

func TestExpireAfterFiltersWhateverHoldsAMessageUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		result   devices.Result
	}{
		"disabled":    {", disabled: true", devices.Pass()},
		"delay":       {"", devices.Delay(time.Now().Add(time.Hour))},
		"outage":      {"", devices.Cancel(errors.New("down"))},
		"full target": {"", devices.Pass()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("empty_sleep: 1h, expire_after: 400ms"+c.settings, one, "- {name: next, type: queue, disabled: true, quota: {messages: 1}}\n"))
			enginetest.Enqueue(t, r.queueAt("c/next"), "", "fills it")
			r.answer("one", c.result)
			ids := r.send("", "a", "b")
			r.await(counts{Filtered: 2})
			for _, id := range ids {
				m := r.message(id)
				equal(t, "the reason", m.Reason, "it expired after waiting 400ms")
				equal(t, "it had its time", m.TriedAt.Sub(m.ReceivedAt) >= 400*time.Millisecond, true)
			}
			equalAll(t, "the target", r.bodiesIn("c/next"), "fills it")
		})
	}
}

func TestExpireAfterFiltersOnceWhatLanesAreReachingToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("concurrency: 8, expire_after: 300ms", one))
	r.answer("one", devices.Cancel(errors.New("down")))
	for round := range int64(2) {
		var messages []*devices.Message
		for i := range 400 {
			messages = append(messages, enginetest.Message("", fmt.Sprint(i%8), ""))
		}
		r.emit(messages...)
		r.await(counts{Filtered: 400 * (round + 1)})
	}
}

func TestExpireAfterStartsAgainAtARequeue(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("expire_after: 1h, disabled: true", one))
	ids := r.send("", "old")
	r.ageByTwoHours()
	r.sqlColumn(`UPDATE sluice.pending SET since = since - interval '2 hours'`)
	r.restart(channel("expire_after: 1h", one))
	r.await(counts{Filtered: 1})
	r.wantSeen("one")
	r.act(engine.Order{Action: repository.Requeue, IDs: ids})
	r.await(counts{Processed: 1})
}

func TestDedupFiltersABusinessKeyWithinItsWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("dedup: {key: .tx, window: 1h}", one))
	ids := r.send("", `{"tx":1}`, `{"tx":1,"same":"batch"}`, `{"tx":2}`, `{}`, `{}`, `no JSON`, `no JSON`)
	r.await(counts{Processed: 6, Filtered: 1})
	equal(t, "the one filtered", r.message(ids[1]).State, repository.Filtered)
	r.act(engine.Order{Action: repository.Purge, IDs: ids[:1]})
	later := r.send("", `{"tx":1,"later":true}`)
	equal(t, "the reason", r.message(later[0]).Reason, fmt.Sprintf(`a duplicate of message %s, by the dedup key "1"`, ids[0]))

	r.act(engine.Order{Action: repository.Requeue, IDs: later})
	r.await(counts{Processed: 6, Filtered: 1})
	equal(t, "the requeued duplicate", r.message(later[0]).State, repository.Processed)
	r.sqlColumn(`UPDATE sluice.arrival SET expires_at = expires_at - interval '1 hour'`)
	r.send("", `{"tx":2}`)
	r.send("", `{"tx":2}`)
	r.await(counts{Processed: 7, Filtered: 2})
}

func TestDedupLetsOneThroughWhenNodesRace(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("dedup: {key: .}"))
	queues := []*engine.Queue{r.q, enginetest.Start(t, r.Setup).MustQueue(t, "c", "q")}
	var senders sync.WaitGroup
	for i := range 4 {
		senders.Go(func() {
			for _, n := range numbers(15) {
				if _, _, err := queues[i%2].Enqueue(t.Context(), devices.NewMessage([]byte(n))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	r.await(counts{Processed: 15, Filtered: 45})
}
