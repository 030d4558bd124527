package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func (r *rig) awaitOwner(name string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if owner := r.status().Owner; owner != name {
			return fmt.Errorf("the owner is %q, want %q", owner, name)
		}
		return nil
	})
}

func TestAStopFinishesWhatIsInFlightAndStartsNoMore(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	release := r.block("one")
	r.send("", "a", "b")
	r.awaitCalls("one", 1)
	time.AfterFunc(500*time.Millisecond, release)
	r.Stop()
	r.wantSeen("one", "a")
	r.restart()
	r.await(counts{Processed: 2})
	r.wantSeen("one", "a", "b")
}

func TestAStopThatIsCutShortKeepsTheResumePoint(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	for _, how := range []string{"deadline", "hurry"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			timeout := map[string]time.Duration{"deadline": 50 * time.Millisecond, "hurry": time.Hour}[how]
			r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one, two)}, Options: engine.Options{StopTimeout: timeout}})
			release := r.block("two")
			id := r.send("", "a")[0]
			r.awaitCalls("two", 1)
			map[string]func(){"deadline": r.Stop, "hurry": r.StopNow}[how]()
			release()
			r.restart()
			r.await(counts{Processed: 1})
			equalAll(t, "the history", historyOf(r.message(id)), "one:pass", "two:cancel", "two:pass")
		})
	}
}

func TestAnotherNodeTakesOverAndTheOldOwnerCannotCommit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	old := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Options: engine.Options{Node: "old"}})
	unblock := make(chan struct{})
	old.script("one", func(context.Context, *devices.Message) devices.Result {
		<-unblock
		return devices.Fail(errors.New("too late"))
	})
	old.send("", "a", "b")
	old.awaitCalls("one", 1)

	next := newRigWith(t, enginetest.Setup{URL: old.Setup.URL, Channels: old.Setup.Channels, Options: engine.Options{Node: "next"}})
	release := next.block("one")
	conn := old.connect()
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `
			UPDATE sluice.queue SET owner = n.id, epoch = epoch + 1 FROM sluice.node n WHERE n.name = 'next' RETURNING 1`).Scan(nil)
	})
	close(unblock)
	next.awaitCalls("one", 1)
	old.Stop()
	release()
	next.await(counts{Processed: 2})
	old.wantSeen("one", "a")
	next.wantSeen("one", "a", "b")
	equal(t, "the repeat's idempotency key", next.callsOf("one")[0].idempotencyKey, old.callsOf("one")[0].idempotencyKey)
}

func TestAQueueMovesWhenItsOwnerStops(t *testing.T) {
	t.Parallel()
	first := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Options: engine.Options{Node: "first"}})
	first.awaitOwner("first")
	second := newRigWith(t, enginetest.Setup{URL: first.Setup.URL, Channels: first.Setup.Channels, Options: engine.Options{Node: "second"}})
	second.send("", "a")
	second.await(counts{Processed: 1})
	first.Stop()
	second.send("", "b")
	second.await(counts{Processed: 2})
	first.wantSeen("one", "a")
	second.wantSeen("one", "b")
	equal(t, "the owner", second.status().Owner, "second")
}

func TestWorkOutlastsADatabaseOutageWithoutARepeat(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts its own database server")
	}
	t.Parallel()
	server := pgtest.StartDedicated(t)
	r := newRigWith(t, enginetest.Setup{URL: server.URL, Channels: []string{channel("", one)}})
	release := r.block("one")
	r.send("", "a", "b")
	r.awaitCalls("one", 1)
	server.Stop(t)
	release()

	short, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if v := r.tap.Emit(short, enginetest.Message("", "", "refused"))[0]; v.Err == nil {
		t.Fatal("a message was acknowledged without a database")
	}
	equal(t, "unavailable", errors.Is(r.Database().Ready(t.Context()), errs.ErrUnavailable), true)
	patient := make(chan devices.Verdict)
	go func() { patient <- r.tap.Emit(t.Context(), enginetest.Message("", "", "c"))[0] }()
	server.Start(t)
	r.must((<-patient).Err)
	r.await(counts{Processed: 3})
	r.wantSeen("one", "a", "b", "c")
}

func TestLostRepliesToCommitsStoreAndDeliverNothingTwice(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	r := newRigWith(t, enginetest.Setup{
		URL: proxy.URL, Channels: []string{channel("", one)}, Options: engine.Options{Log: slog.New(slog.DiscardHandler)},
	})
	r.awaitOwner("sluice")
	var sent []string
	for i := range 30 {
		if i%3 == 0 {
			proxy.LoseNextReply()
		}
		sent = append(sent, fmt.Sprint(i))
		r.emit(enginetest.Message([]string{"", sent[i]}[i%2], "", sent[i]))
		if i%3 == 1 {
			proxy.LoseNextReply()
			r.awaitCalls("one", i+1)
		}
	}
	r.await(counts{Processed: 30})
	r.wantSeen("one", sent...)
	if proxy.Lost() < 10 {
		t.Errorf("only %d replies were lost", proxy.Lost())
	}
	proxy.CancelCuts()
	r.wantTrueCounts()
}

type brokenSource struct{ runs atomic.Int32 }

func (s *brokenSource) Run(ctx context.Context, emit devices.Emit) error {
	if s.runs.Add(1) == 1 {
		panic("first run")
	}
	emit(ctx, devices.NewMessage([]byte("after the panic")))
	<-ctx.Done()
	return nil
}

func TestASourceThatPanicsIsRunAgain(t *testing.T) {
	t.Parallel()
	kind := sourceKind("broken", new(brokenSource))
	r := newRigWith(t, enginetest.Setup{Kinds: []devices.Kind{kind}, Channels: []string{strings.Replace(channel("", one), "tap", "broken", 1)},
		Options: engine.Options{Log: slog.New(slog.DiscardHandler)}})
	r.await(counts{Processed: 1})
	r.wantSeen("one", "after the panic")
}
