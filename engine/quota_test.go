package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func (r *rig) wantNoRoom(q *operate.Queue, body, cause string) {
	r.t.Helper()
	_, _, err := q.Enqueue(r.t.Context(), devices.NewMessage([]byte(body)))
	if !errors.Is(err, errs.ErrFull) || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("enqueueing %q gave %v, want a refusal because %s", body, err, cause)
	}
}

// A doneWatcher is a context that reports each call of Done, which shows that its user is about to wait.
type doneWatcher struct {
	context.Context
	asked func()
}

func (w doneWatcher) Done() <-chan struct{} {
	w.asked()
	return w.Context.Done()
}

// sendBlocked starts a sender, and returns once that has reached the queue. wait waits for its verdicts.
func (r *rig) sendBlocked(bodies ...string) (wait func()) {
	var messages []*devices.Message
	for _, body := range bodies {
		messages = append(messages, enginetest.Message("", "", body))
	}
	arrived, verdicts := make(chan struct{}), make(chan []devices.Verdict, 1)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	go func() {
		defer cancel()
		verdicts <- r.tap.Emit(doneWatcher{ctx, sync.OnceFunc(func() { close(arrived) })}, messages...)
	}()
	<-arrived
	return func() {
		r.t.Helper()
		for _, v := range <-verdicts {
			r.must(v.Err)
		}
	}
}

// awaitBlockedSender waits until a sender is blocked at a quota of bytes. An empty body fits any, and is refused only then.
func (r *rig) awaitBlockedSender(q *operate.Queue) (admitted int64) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		_, _, err := q.Enqueue(r.t.Context(), devices.NewMessage(nil))
		if errors.Is(err, errs.ErrFull) {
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
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{
		Channels: []string{channel("disabled: true"), queueChannel("d", "disabled: true")},
		Options:  engine.Options{Quota: record.Quota{Messages: 7}},
	})
	queues := []*operate.Queue{r.q, enginetest.Start(t, r.Setup).MustQueue(t, "d", "q")}
	var senders sync.WaitGroup
	var admitted atomic.Int32
	for i := range 20 {
		senders.Go(func() {
			if _, _, err := queues[i%2].Enqueue(t.Context(), devices.NewMessage(nil)); err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, errs.ErrFull) {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	equal(t, "admitted", admitted.Load(), 7)
	r.wantNoRoom(r.q, "", "the server has reached its quota")
}

func TestBlockedSendersGoOnInTheOrderTheyCame(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		server   record.Quota
	}{
		"queue":  {settings: "quota: {bytes: 2B}"},
		"server": {server: record.Quota{Bytes: 2}},
		"both":   {"quota: {bytes: 3B}", record.Quota{Bytes: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigWith(t, enginetest.Setup{Channels: []string{channel(c.settings, one)}, Options: engine.Options{Quota: c.server}})
			r.must(r.q.Pause(t.Context(), "ops", ""))
			r.send("", "a")
			waits := []func(){r.sendBlocked("bb", "cc", "dd")}
			probes := r.awaitBlockedSender(r.q)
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
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("quota: {messages: 1}, disabled: true"))
	first, _, err := r.q.Enqueue(t.Context(), enginetest.Message("m1", "", "a"))
	r.must(err)
	again, duplicate, err := r.q.Enqueue(t.Context(), enginetest.Message("m1", "", "a"))
	r.must(err)
	equal(t, "the repeat is the first", duplicate && again == first, true)
}

func TestALostReplyTurnsNoStoredMessageIntoARefusal(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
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
		proxy.CancelCuts()
		enginetest.AwaitCounts(t, q, counts{Queued: 2})
	}
}
