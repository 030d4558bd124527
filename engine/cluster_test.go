package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file"
	"github.com/sluice-engine/sluice/devices/timer"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// A member is one of several nodes on a database, behind a proxy of its own.
type member struct {
	*rig
	name  string
	proxy *enginetest.Proxy
}

// newMembers starts three nodes, and returns once the first owns c/q and all have sent a heartbeat.
func newMembers(t *testing.T, s enginetest.Setup) (first, second, third *member) {
	t.Helper()
	database := pgtest.URL(t)
	join := func(name string) *member {
		m := &member{name: name, proxy: enginetest.NewProxy(t, database)}
		s := s
		s.URL = m.proxy.URL
		s.Kinds = slices.Clone(s.Kinds)
		s.Options.Node = name
		s.Options.Log = slog.New(slog.DiscardHandler)
		m.rig = newRigWith(t, s)
		t.Cleanup(m.proxy.Heal)
		m.awaitCluster(func(c inspect.Cluster) bool {
			return len(c.Unowned) == 0 && slices.ContainsFunc(c.Nodes, func(n inspect.NodeStatus) bool { return n.IsThisNode })
		})
		return m
	}
	return join("first"), join("second"), join("third")
}

func (r *rig) awaitCluster(fits func(inspect.Cluster) bool) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		cluster, err := r.Nodes(r.t.Context())
		r.must(err)
		return unless(fits(cluster), "the nodes are %+v", cluster)
	})
}

// awaitNewOwner waits until one of two nodes owns c/q, and returns that one first.
func awaitNewOwner(a, b *member) (owner, other *member) {
	a.t.Helper()
	enginetest.Eventually(a.t, func() error {
		name := a.status().Owner
		owner, other = a, b
		if name == b.name {
			owner, other = b, a
		}
		return unless(name == owner.name, "the owner is %q", name)
	})
	return owner, other
}

func TestPausesMadeOnOneNodeApplyToTheOwnerAndTheNextOwner(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	ctx := t.Context()
	for name, c := range map[string]struct{ pause, resume func(*member) error }{
		"queue": {func(m *member) error { return m.q.Pause(ctx, "ann", "") }, func(m *member) error { return m.q.Resume(ctx) }},
		"key":   {func(m *member) error { return m.q.PauseKey(ctx, "k", "ann", "") }, func(m *member) error { return m.q.ResumeKey(ctx, "k") }},
		"channel": {func(m *member) error { return m.StopChannel(ctx, "c", "ann", "") },
			func(m *member) error { return m.StartChannel(ctx, "c") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("empty_sleep: 1h, concurrency: 2", one)}})
			first.must(c.pause(second))
			enginetest.Enqueue(t, first.q, "k", "1")
			first.awaitHeartbeat()
			first.Stop()
			owner, other := awaitNewOwner(second, third)
			enginetest.Enqueue(t, owner.q, "k", "2")
			owner.awaitHeartbeat()
			owner.wantSeen("one")

			other.must(c.resume(other))
			other.await(counts{Processed: 2})
			first.wantSeen("one")
			owner.wantSeen("one", "1", "2")
		})
	}
}

// awaitHeartbeat waits for the node's next heartbeat, by which it would have acted on what it knows now.
func (m *member) awaitHeartbeat() {
	m.t.Helper()
	var seen []time.Time
	m.awaitCluster(func(c inspect.Cluster) bool {
		seen = append(seen, c.Nodes[slices.IndexFunc(c.Nodes, func(n inspect.NodeStatus) bool { return n.IsThisNode })].SeenAt)
		return seen[len(seen)-1].After(seen[0])
	})
}

func TestAThrottleNeitherMultipliesWithNodesNorResetsAtATakeover(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	// The long gap is longer than a takeover. The short one is reserved in the database for a second at a time.
	for gap, each := range map[time.Duration]int{2500 * time.Millisecond: 1, 100 * time.Millisecond: 4} {
		t.Run(gap.String(), func(t *testing.T) {
			t.Parallel()
			first, second, third := newMembers(t, enginetest.Setup{
				Channels: []string{channel(fmt.Sprint("concurrency: 4, throttle: [{min_gap: ", gap, "}]"), one)},
			})
			starts, began := make(chan time.Time, 3*each), time.Now()
			for _, m := range []*member{first, second, third} {
				m.script("one", func(context.Context, *devices.Message) devices.Result {
					starts <- time.Now()
					return devices.Pass()
				})
			}
			for _, m := range []*member{first, second, third} {
				m.send("", numbers(each)...)
			}
			for i := range 2 * each {
				if took := (<-starts).Sub(began); took < time.Duration(i)*gap {
					t.Fatalf("message %d started after %s", i, took)
				}
				if i == each-1 {
					first.Stop()
				}
			}
		})
	}
}

func TestAQueuesQuotaAppliesOnAllNodesAndAfterATakeover(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first, second, third := newMembers(t, enginetest.Setup{Channels: []string{channel("empty_sleep: 1h, quota: {messages: 7}", one)}})
	first.must(first.q.Pause(t.Context(), "ann", ""))
	var senders sync.WaitGroup
	var admitted atomic.Int32
	for _, m := range slices.Repeat([]*member{first, second, third}, 10) {
		senders.Go(func() {
			if _, _, err := m.q.Enqueue(t.Context(), devices.NewMessage(nil)); err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, errs.ErrFull) {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	equal(t, "admitted", admitted.Load(), 7)

	first.Stop()
	owner, other := awaitNewOwner(second, third)
	owner.wantNoRoom(owner.q, "", "c/q is full")
	stored := other.sendBlocked("waits for room that another node makes")
	other.await(counts{Queued: 7})
	owner.must(owner.q.Resume(t.Context()))
	stored()
	owner.await(counts{Processed: 8})
}

func TestAHandOverWakesATargetThatAnotherNodeOwns(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	const asleep = "empty_sleep: 1h"
	first, second, third := newMembers(t, enginetest.Setup{
		Channels: []string{channel(asleep, one, branchToAll("d/q")), queueChannel("d", asleep, two)},
	})
	first.awaitCluster(func(c inspect.Cluster) bool {
		return len(c.Unowned) == 0 && !slices.ContainsFunc(c.Nodes, func(n inspect.NodeStatus) bool { return len(n.Queues) > 1 })
	})
	members := []*member{first, second, third}
	for i, m := range members {
		m.send("", m.name)
		m.awaitAt("d/q", counts{Processed: int64(i + 1)})
	}
	for _, m := range members {
		if len(m.seen("one")) > 0 && len(m.seen("two")) > 0 {
			t.Errorf("the node %s ran both stages", m.name)
		}
	}
}

func TestOneNodeReadsAFolderAndAnotherTakesItOver(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	folder := t.TempDir()
	first, second, third := newMembers(t, enginetest.Setup{Kinds: []devices.Kind{file.ReadKind()},
		Channels: []string{withSource("type: file-read, poll: 100ms, settle: 100ms, folder: '" + folder + "'")}})
	var dropped int64
	drop := func(reader *member, names ...string) {
		t.Helper()
		dropped += int64(len(names))
		for _, name := range names {
			reader.must(os.WriteFile(filepath.Join(folder, name), []byte(name), 0o600))
		}
		enginetest.Eventually(t, func() error {
			c, err := reader.Channel(t.Context(), "c")
			reader.must(err)
			return unless(c.Devices[0].Passed == dropped, "%s counts %d files", reader.name, c.Devices[0].Passed)
		})
		third.awaitCluster(func(c inspect.Cluster) bool {
			return !slices.ContainsFunc(c.Nodes, func(n inspect.NodeStatus) bool { return (len(n.Sources) == 1) != (n.Name == reader.name) })
		})
	}
	drop(first, "a", "b", "c", "d", "e", "f")
	first.Stop()
	owner, _ := awaitNewOwner(second, third)
	drop(owner, "g", "h", "i", "j", "k", "l")
	owner.await(counts{Processed: 12})
}

// expireNode backdates the last heartbeat of a node that is cut off, so that a test need not wait for its time-out.
func (m *member) expireNode(silent *member) {
	m.t.Helper()
	conn := m.connect()
	enginetest.Eventually(m.t, func() error {
		var left int
		m.must(conn.QueryRow(m.t.Context(), `
			WITH aged AS (UPDATE sluice.node SET seen_at = now() - interval '1 hour' WHERE name = $1 RETURNING 1) SELECT count(*) FROM aged`,
			silent.name).Scan(&left))
		return unless(left == 0, "the node %s has not been removed", silent.name)
	})
}

func TestATimerDoublesAndDropsNoTickWhenItsOldOwnerComesBack(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first, second, _ := newMembers(t, enginetest.Setup{
		Kinds: []devices.Kind{timer.Kind()}, Channels: []string{withSource("type: timer, cron: '@every 1s'")},
	})
	awaitTick := func() {
		want := len(second.storedIn("c/q")) + 1
		enginetest.Eventually(t, func() error { return unless(len(second.storedIn("c/q")) >= want, "the timer stands still") })
	}
	<-first.proxy.PartitionWithin("timer_time")
	second.expireNode(first)
	awaitTick()
	first.proxy.Heal()
	second.awaitCluster(func(c inspect.Cluster) bool { return len(c.Nodes) == 3 })
	awaitTick()

	ticks := second.storedIn("c/q")
	began, err := time.Parse(time.RFC3339, ticks[0].SourceID)
	second.must(err)
	for i, tick := range ticks {
		equal(t, fmt.Sprint("tick ", i), tick.SourceID, began.Add(time.Duration(i)*time.Second).Format(time.RFC3339))
	}
}
