//go:build linux

package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A plannedFault is a fault that was drawn from the seed.
type plannedFault struct {
	Fault
	// due is the fraction of the traffic that is released before it.
	due    float64
	length time.Duration
	// marker identifies the commit that a cut waits for, besides a COPY.
	marker string
	// step has a 1 for each kind of name that a rename changes.
	step names
}

func kinds() []Kind {
	return []Kind{
		LongFreeze, LongPartition, Kill, Freeze, Partition, Restart, ReadOnly, CutBefore, CutAfter, SQSStall, SQSErrors, SQSRedelivery,
		Hang, Status500, Status502, Status401, Status403, Status404, Reload, Rename, RenameAtStart,
	}
}

// plan draws the faults: first one of each kind, and then by weight.
func plan(s settings, routes []*route) []plannedFault {
	random := rand.New(rand.NewPCG(s.seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	// The long ones stay in front, so that a short run has the time for them.
	first := kinds()
	random.Shuffle(len(first)-2, func(i, j int) { first[i+2], first[j+2] = first[j+2], first[i+2] })
	weighted := slices.Concat(kinds(), []Kind{Kill, Kill, Kill, Freeze, CutBefore, CutBefore, CutAfter, CutAfter, Reload, Reload, Rename})
	unwanted := func(k Kind) bool { return s.only != nil && !slices.Contains(s.only, k) }
	first = slices.DeleteFunc(first, unwanted)
	weighted = slices.DeleteFunc(weighted, unwanted)

	planned := make([]plannedFault, s.faults)
	for i := range planned {
		f := &planned[i]
		f.Kind = weighted[random.IntN(len(weighted))]
		if i < len(first) {
			f.Kind = first[i]
		}
		f.Node = int8(random.IntN(s.servers))
		f.Flow = random.IntN(len(routes))
		for !routes[f.Flow].takes(f.Kind) {
			f.Flow = random.IntN(len(routes))
		}
		f.due = 0.02 + 0.93*(float64(i)+random.Float64())/float64(s.faults)
		// Only a store sends the head of an array of uuids, and only a settle this parameter.
		f.marker = []string{"\x00\x00\x00\x01\x00\x00\x0b\x86", "\x00\x00\x00\x09processed"}[random.IntN(2)]
		f.length = between(300*time.Millisecond, 2500*time.Millisecond)
		f.step = names{channel: 1, queues: 1, devices: 1}
		if i >= len(first) {
			bits := 1 + random.IntN(7)
			f.step = names{channel: bits & 1, queues: bits >> 1 & 1, devices: bits >> 2}
		}
		if f.Kind.status() != 0 {
			f.length += 2 * time.Second // so that it lasts longer than a message's attempts
		}
		mayBeLong := i >= len(first) && (slices.Contains([]Kind{Hang, SQSStall, ReadOnly}, f.Kind) || f.Kind.status() != 0)
		long := f.Kind == LongFreeze || f.Kind == LongPartition
		if mayBeLong {
			long = random.IntN(4) == 0
		}
		if long {
			f.length = between(11500*time.Millisecond, 14*time.Second)
		}
	}
	return planned
}

// takes reports whether a kind of fault may have the route as its target.
func (c *route) takes(kind Kind) bool {
	if c.feed == byMLLP {
		// Its receiver has faults of its own, and cannot see a rename.
		return kind.status() == 0 && !slices.Contains([]Kind{Hang, Rename, RenameAtStart}, kind)
	}
	// With one lane for several keys, a probe may be of another key, and the partner could not recognize it.
	return kind.status() == 0 || !c.keysShareALane()
}

// inject causes a fault and then ends it. It reports false if the fault affected no traffic.
func (r *rig) inject(ctx context.Context, f *plannedFault) (tookEffect bool, err error) {
	switch f.Kind {
	case Kill, Freeze, LongFreeze, Partition, LongPartition:
		return true, r.injectNodeFault(ctx, f, nil)
	case Restart, ReadOnly:
		return true, r.injectDatabaseFault(ctx, f)
	case CutBefore, CutAfter:
		return r.cut(ctx, f), nil
	case Hang, Status500, Status502, Status401, Status403, Status404:
		return r.injectPartnerFault(ctx, f), nil
	case Reload:
		return r.reload(ctx, f)
	case Rename, RenameAtStart:
		return true, r.rename(ctx, f)
	}
	return r.injectSQSFault(ctx, f), nil
}

// injectNodeFault kills, freezes or partitions a node. It calls beforeRestore, unless that is nil, just before
// it ends the fault.
func (r *rig) injectNodeFault(ctx context.Context, f *plannedFault, beforeRestore func()) (err error) {
	// If another fault has the node, use the next node that is free.
	for !r.nodes[f.Node].faultLock.TryLock() {
		f.Node = (f.Node + 1) % int8(len(r.nodes))
		time.Sleep(10 * time.Millisecond)
	}
	n := r.nodes[f.Node]
	defer n.faultLock.Unlock()
	var restore func()
	n.deliveryTrigger.arm(func() {
		f.Begin = r.now()
		switch f.Kind {
		case Kill, RenameAtStart:
			n.kill()
			restore = func() { err = n.start(ctx) }
		case Freeze, LongFreeze:
			err = n.signal(syscall.SIGSTOP)
			restore = func() { err = errors.Join(err, n.signal(syscall.SIGCONT)) }
		default:
			restore = n.proxy.Partition()
		}
	})
	backoff.Sleep(ctx, f.length)
	f.End = r.now()
	if beforeRestore != nil {
		beforeRestore()
	}
	restore()
	return err
}

func (r *rig) injectDatabaseFault(ctx context.Context, f *plannedFault) error {
	r.faultLocks.database.Lock()
	defer r.faultLocks.database.Unlock()
	f.Begin = r.now()
	if f.Kind == Restart {
		return r.database.Crash(f.length / 2)
	}
	err := r.execute(ctx, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
	backoff.Sleep(ctx, f.length)
	return errors.Join(err, r.execute(ctx, "ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()"))
}

// awaitEffect waits until count has risen above from, unless the traffic ends first.
func (r *rig) awaitEffect(ctx context.Context, count func() int64, from int64) bool {
	waitUntil(ctx, func() bool { return count() > from || r.delivered.Load() == r.deliverable })
	return count() > from
}

// cut cuts the connection of the planned commit, and then that of a COPY.
func (r *rig) cut(ctx context.Context, f *plannedFault) bool {
	r.faultLocks.cut.Lock()
	defer r.faultLocks.cut.Unlock()
	f.Begin = r.now()
	afterCommit := f.Kind == CutAfter
	copies := &r.copiesCut.before
	if afterCommit {
		copies = &r.copiesCut.after
	}
	cutCommit := r.cutNext(ctx, f.marker, afterCommit)
	cutCopy := r.cutNext(ctx, enginetest.CopyEnd, afterCommit)
	if cutCopy {
		copies.Add(1)
	}
	return cutCommit || cutCopy
}

// cutNext waits on every node's connections, since any of them may make the next commit.
func (r *rig) cutNext(ctx context.Context, marker string, afterCommit bool) bool {
	lost := func() (sum int64) {
		for _, n := range r.nodes {
			sum += int64(n.proxy.Lost())
		}
		return sum
	}
	before := lost()
	for _, n := range r.nodes {
		n.proxy.CutRequest(marker, afterCommit)
		defer n.proxy.CancelCuts()
	}
	return r.awaitEffect(ctx, lost, before)
}

func (r *rig) injectSQSFault(ctx context.Context, f *plannedFault) bool {
	r.faultLocks.sqs.Lock()
	defer r.faultLocks.sqs.Unlock()
	before := r.sqs.affected.Load()
	s := &sqsFault{f.Kind, make(chan struct{})}
	f.Begin = r.now()
	r.sqs.sqsFault.Store(s)
	defer close(s.ended)
	defer r.sqs.sqsFault.Store(nil)
	backoff.Sleep(ctx, f.length)
	return r.awaitEffect(ctx, r.sqs.affected.Load, before)
}

// reload changes a channel, and counts only once a delivery shows the change.
func (r *rig) reload(ctx context.Context, f *plannedFault) (bool, error) {
	c := r.routes[f.Flow]
	r.faultLocks.reload.Lock()
	f.Begin = r.now()
	err := r.writeChannel(c)
	revision := c.revision
	err = errors.Join(err, r.reloadAll())
	r.faultLocks.reload.Unlock()
	if err != nil {
		return false, err
	}
	newest := func() int64 {
		c.mu.Lock()
		defer c.mu.Unlock()
		return int64(c.newest)
	}
	return r.awaitEffect(ctx, newest, int64(revision-1)), nil
}
