package engine_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestAnOwnerThatComesBackFromAPartitionCannotCommit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for _, when := range []string{"in a device", "in a commit"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
			unblock, cut := make(chan struct{}), first.proxy.PartitionWithin("a stale verdict")
			first.script("one", func(context.Context, *devices.Message) devices.Result {
				if when == "in a device" {
					<-unblock
				}
				return devices.Fail(errors.New("a stale verdict"))
			})
			releases := []func(){second.block("one"), third.block("one")}
			second.send("", "a", "b")
			first.awaitCalls("one", 1)
			if when == "in a device" {
				first.proxy.Partition()
			} else {
				<-cut
			}
			second.expireNode(first)
			owner, _ := awaitNewOwner(second, third)
			owner.awaitCalls("one", 1)

			// The message is still queued, so nothing but the lease stops the old owner.
			first.proxy.Heal()
			close(unblock)
			owner.awaitCluster(func(c inspect.Cluster) bool { return len(c.Nodes) == 3 })
			first.Stop()
			owner.await(counts{Queued: 2})
			for _, release := range releases {
				release()
			}
			owner.await(counts{Processed: 2})
			first.wantSeen("one", "a")
			owner.wantSeen("one", "a", "b")
			owner.wantTrueCounts()
		})
	}
}

func TestANodeThatIsCutOffWithTheIntakeLockLosesIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
	cut := third.proxy.PartitionWithin("half sent")
	stored := third.sendBlocked("half sent")
	<-cut
	second.expireNode(third)
	second.send("", "passes")
	third.proxy.Heal()
	stored()
	first.await(counts{Processed: 2})
	first.wantSeen("one", "passes", "half sent")
}

func TestNodesRecoverFromAResetOfTheDatabaseDuringACommit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for commit, marker := range map[string]string{"store": "the body", "settle": "the reason"} {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("", one)}})
			for _, m := range []*member{first, second, third} {
				m.answer("one", devices.Filter("the reason"), "the body")
			}
			cut := first.proxy.PartitionWithin(marker)
			stored := first.sendBlocked("the body", "the next")
			<-cut
			_, err := second.connect().Exec(t.Context(), `
				SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
				WHERE datname = current_database() AND application_name LIKE 'sluice %'`)
			second.must(err)
			first.proxy.Heal()
			stored()
			second.await(counts{Filtered: 1, Processed: 1})
			second.wantTrueCounts()
			if seen := slices.Concat(first.seen("one"), second.seen("one"), third.seen("one")); len(seen) > 3 {
				t.Errorf("more than the message in flight was repeated: %q", seen)
			}
		})
	}
}

// Stop fails the test if the engine has not ended by itself soon after the deadline.
func TestAStopEndsThoughItsCommitHangs(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{
		Channels: []string{channel("", one)}, Options: engine.Options{StopTimeout: 50 * time.Millisecond},
	})
	first.answer("one", devices.Filter("the reason"))
	cut := first.proxy.PartitionWithin("the reason")
	second.send("", "a")
	<-cut
	first.Stop()
	second.expireNode(first)
	owner, _ := awaitNewOwner(second, third)
	owner.await(counts{Processed: 1})
	owner.wantTrueCounts()
}
