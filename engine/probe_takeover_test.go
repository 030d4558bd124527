package engine_test

import (
	"context"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// The old owner's probe may have arrived, whatever the partner says to it later.
func TestAProbeWhoseAnswerWasLostCountsAsUnanswered(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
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
	second.expireNode(first)
	owner, _ := awaitNewOwner(second, third)
	owner.await(counts{Processed: 2, Errored: 1})
	owner.wantSeen("one", "b", "c")
	equal(t, "the reason", owner.message(ids[0]).Reason, "a later message may have been delivered first: the partner answered 500")
	owner.wantTrueCounts()
}

func TestANewOwnerErrorsWhatAProbeHasOvertaken(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
	first.answer("one", doubtful, "a")
	cut := first.proxy.PartitionWithin("was sent directly after this one failed")
	second.send("k", "a", "b", "c")
	<-cut
	second.expireNode(first)
	owner, _ := awaitNewOwner(second, third)
	owner.await(counts{Processed: 2, Errored: 1})
	owner.wantSeen("one", "c")
}

func TestAProbeThatAStopCutsShortCountsAsUnanswered(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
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
	r.StopNow()
	r.script("one", nil)
	r.restart()
	r.await(counts{Errored: 1, Queued: 1})
	equal(t, "the reason", r.message(ids[0]).Reason, "a later message may have been delivered first: the partner answered 500")
	r.must(r.q.ResumeKey(t.Context(), "k"))
	r.await(counts{Errored: 1, Processed: 1})
	r.wantSeen("one", "a", "b", "b")
}
