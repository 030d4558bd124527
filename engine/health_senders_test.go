package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A listeningTap is a source whose senders wait for its answer.
type listeningTap struct{ *enginetest.Tap }

func (listeningTap) Responds() {}

// giveUp sends a message, and ends its context a second after it has reached the device one.
func (r *rig) giveUp(send func(context.Context)) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	r.script("one", func(ctx context.Context, _ *devices.Message) devices.Result {
		time.AfterFunc(time.Second, cancel)
		<-ctx.Done()
		return devices.Fail(ctx.Err())
	})
	send(ctx)
}

func TestADeviceWhoseSendersAllGiveUpIsUnhealthy(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: senders wait for real seconds")
	}
	t.Parallel()
	const cause = "before the sender gave up"
	for name, file := range map[string]string{
		"api":    channel("mode: synchronous", one),
		"source": withPreQueue(strings.Replace(channel(""), "type: tap", "type: listener", 1), one),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener := listeningTap{enginetest.NewTap()}
			r := newRigWith(t, enginetest.Setup{Channels: []string{file}, Kinds: []devices.Kind{sourceKind("listener", listener)}})
			if name == "source" {
				r.tap = listener.Tap
			}
			send := func(ctx context.Context) {
				m := enginetest.Message("", "", "a")
				if name == "source" {
					r.tap.Emit(ctx, m)
					return
				}
				_, _, err := r.q.Enqueue(ctx, m)
				equal(t, "whether the message failed", err != nil, true)
			}
			r.giveUp(send)
			r.giveUp(send)
			c, err := r.Channel(t.Context(), "c")
			r.must(err)
			equal(t, "the verdict after two", c.Verdict(), inspect.VerdictRunning)
			r.giveUp(send)
			awaitVerdict(t, r.Node, inspect.VerdictUnhealthy, cause)
			equal(t, "the event's reason", r.awaitEvents("device.unhealthy", 1)[0].Attributes["reason"], "the device did not finish "+cause)

			r.script("one", nil)
			r.send("", "b")
			awaitVerdict(t, r.Node, inspect.VerdictRunning, "")
			r.awaitEvents("device.healthy", 1)
		})
	}
}

func TestACallThatOutlastsItsSourcesSenderEndsInAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", "- {name: one, type: one, timeout: 200ms}\n"))
	ctx, cancel := context.WithCancel(t.Context())
	r.script("one", func(ctx context.Context, _ *devices.Message) devices.Result {
		cancel()
		<-ctx.Done()
		return devices.Cancel(errors.New("no answer"))
	})
	r.tap.Emit(ctx, enginetest.Message("", "", "a"))
	awaitVerdict(t, r.Node, inspect.VerdictUnhealthy, "timed out after 200ms")
}

func TestACallThatAStopInterruptsSaysNothingAboutItsDevice(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: restarts a node")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{
		Options:  engine.Options{StopTimeout: 50 * time.Millisecond},
		Channels: []string{channel("", one), otherChannel("mode: synchronous")},
	})
	r.block("one")
	r.send("", "a")
	r.awaitCalls("one", 1)

	// This sender's request ends only because the node has stopped.
	r.block("two")
	request, endRequest := context.WithCancel(t.Context())
	other := r.MustQueue(t, "other", "q")
	var sender sync.WaitGroup
	var err error
	sender.Go(func() { _, _, err = other.Enqueue(request, enginetest.Message("", "", "b")) })
	r.awaitCalls("two", 1)
	r.Stop()
	endRequest()
	sender.Wait()
	equal(t, "whether the sender's error is an interruption", err != nil && strings.Contains(err.Error(), "interrupted"), true)

	r.script("one", nil)
	r.start(r.Setup)
	r.await(counts{Processed: 1})
	r.awaitEvents("node.started", 2)
	equalAll(t, "the warnings", r.sqlColumn(`SELECT device FROM sluice.event WHERE kind = 'device.unhealthy'`))
	equalAll(t, "the streaks", r.sqlColumn(`SELECT cause FROM sluice.device_streak`))
}
