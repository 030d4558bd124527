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
	"github.com/sluice-engine/sluice/internal/enginetest"
)

// A blow is a fault as the seed has planned it.
type blow struct {
	Fault
	// due is the part of the traffic that is released before it.
	due    float64
	length time.Duration
	// marker tells the commit that a cut waits for, besides a COPY.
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
func plan(s settings, routes []*route) []blow {
	random := rand.New(rand.NewPCG(s.seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	// The long ones stay in front, so that a short run has the time for them.
	first := kinds()
	random.Shuffle(len(first)-2, func(i, j int) { first[i+2], first[j+2] = first[j+2], first[i+2] })
	weighted := slices.Concat(kinds(), []Kind{Kill, Kill, Kill, Freeze, CutBefore, CutBefore, CutAfter, CutAfter, Reload, Reload, Rename})
	unwanted := func(k Kind) bool { return s.only != nil && !slices.Contains(s.only, k) }
	first, weighted = slices.DeleteFunc(first, unwanted), slices.DeleteFunc(weighted, unwanted)

	blows := make([]blow, s.faults)
	for i := range blows {
		b := &blows[i]
		if b.Kind = weighted[random.IntN(len(weighted))]; i < len(first) {
			b.Kind = first[i]
		}
		b.Node, b.Flow = int8(random.IntN(s.servers)), random.IntN(len(routes))
		// With one lane for several keys, a probe may be of another key, and the partner could not tell it.
		for b.Kind.status() != 0 && routes[b.Flow].keysShareALane() {
			b.Flow = random.IntN(len(routes))
		}
		b.due = 0.02 + 0.93*(float64(i)+random.Float64())/float64(s.faults)
		// Only a store sends the head of an array of uuids, and only a settle this parameter.
		b.marker = []string{"\x00\x00\x00\x01\x00\x00\x0b\x86", "\x00\x00\x00\x09processed"}[random.IntN(2)]
		b.length = between(300*time.Millisecond, 2500*time.Millisecond)
		b.step = names{channel: 1, queues: 1, devices: 1}
		if i >= len(first) {
			bits := 1 + random.IntN(7)
			b.step = names{channel: bits & 1, queues: bits >> 1 & 1, devices: bits >> 2}
		}
		if b.Kind.status() != 0 {
			b.length += 2 * time.Second // so that it outlasts a message's attempts
		}
		mayLast := i >= len(first) && (slices.Contains([]Kind{Hang, SQSStall, ReadOnly}, b.Kind) || b.Kind.status() != 0)
		if b.Kind == LongFreeze || b.Kind == LongPartition || mayLast && random.IntN(4) == 0 {
			b.length = between(11500*time.Millisecond, 14*time.Second)
		}
	}
	return blows
}

// inflict does the harm and mends it. It reports false if the harm met no traffic.
func (r *rig) inflict(ctx context.Context, b *blow) (struck bool, err error) {
	switch b.Kind {
	case Kill, Freeze, LongFreeze, Partition, LongPartition:
		return true, r.harmNode(ctx, b, nil)
	case Restart, ReadOnly:
		return true, r.harmDatabase(ctx, b)
	case CutBefore, CutAfter:
		return r.cut(ctx, b), nil
	case Hang, Status500, Status502, Status401, Status403, Status404:
		return r.failPartner(ctx, b), nil
	case Reload:
		return r.reload(ctx, b)
	case Rename, RenameAtStart:
		return true, r.rename(ctx, b)
	}
	return r.spoilSQS(ctx, b), nil
}

// harmNode calls meanwhile, if it is not nil, just before it mends the harm.
func (r *rig) harmNode(ctx context.Context, b *blow, meanwhile func()) (err error) {
	// If another fault has the node, the next that is free stands in.
	for !r.nodes[b.Node].victim.TryLock() {
		b.Node = (b.Node + 1) % int8(len(r.nodes))
		time.Sleep(10 * time.Millisecond)
	}
	n := r.nodes[b.Node]
	defer n.victim.Unlock()
	var mend func()
	n.ambush.lay(func() {
		switch b.Begin = r.now(); b.Kind {
		case Kill, RenameAtStart:
			n.kill()
			mend = func() { err = n.start(ctx) }
		case Freeze, LongFreeze:
			err = n.signal(syscall.SIGSTOP)
			mend = func() { err = errors.Join(err, n.signal(syscall.SIGCONT)) }
		default:
			mend = n.proxy.Partition()
		}
	})
	backoff.Sleep(ctx, b.length)
	b.End = r.now()
	if meanwhile != nil {
		meanwhile()
	}
	mend()
	return err
}

func (r *rig) harmDatabase(ctx context.Context, b *blow) error {
	r.turns.database.Lock()
	defer r.turns.database.Unlock()
	b.Begin = r.now()
	if b.Kind == Restart {
		return r.database.Crash(b.length / 2)
	}
	err := r.execute(ctx, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
	backoff.Sleep(ctx, b.length)
	return errors.Join(err, r.execute(ctx, "ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()"))
}

// awaitStrike waits until count has risen above from, unless the traffic ends first.
func (r *rig) awaitStrike(ctx context.Context, count func() int64, from int64) bool {
	until(ctx, func() bool { return count() > from || r.delivered.Load() == r.deliverable })
	return count() > from
}

// cut strikes the commit that was drawn, and then one by COPY.
func (r *rig) cut(ctx context.Context, b *blow) bool {
	r.turns.cut.Lock()
	defer r.turns.cut.Unlock()
	b.Begin = r.now()
	landed, copies := b.Kind == CutAfter, &r.copiesCut.before
	if landed {
		copies = &r.copiesCut.after
	}
	struck := r.cutNext(ctx, b.marker, landed)
	if r.cutNext(ctx, enginetest.CopyEnd, landed) {
		copies.Add(1)
		return true
	}
	return struck
}

// cutNext waits on every node's connections, since any of them may make the next commit.
func (r *rig) cutNext(ctx context.Context, marker string, landed bool) bool {
	lost := func() (sum int64) {
		for _, n := range r.nodes {
			sum += int64(n.proxy.Lost())
		}
		return sum
	}
	before := lost()
	for _, n := range r.nodes {
		n.proxy.CutRequest(marker, landed)
		defer n.proxy.Mend()
	}
	return r.awaitStrike(ctx, lost, before)
}

func (r *rig) spoilSQS(ctx context.Context, b *blow) bool {
	r.turns.sqs.Lock()
	defer r.turns.sqs.Unlock()
	before, s := r.sqs.spoiled.Load(), &spell{b.Kind, make(chan struct{})}
	b.Begin = r.now()
	r.sqs.spell.Store(s)
	defer close(s.over)
	defer r.sqs.spell.Store(nil)
	backoff.Sleep(ctx, b.length)
	return r.awaitStrike(ctx, r.sqs.spoiled.Load, before)
}

// reload changes a channel, and counts only once a delivery shows the change.
func (r *rig) reload(ctx context.Context, b *blow) (bool, error) {
	c := r.routes[b.Flow]
	r.turns.reload.Lock()
	b.Begin = r.now()
	err := r.writeChannel(c)
	revision := c.revision
	err = errors.Join(err, r.reloadAll())
	r.turns.reload.Unlock()
	return err == nil && r.awaitStrike(ctx, func() int64 {
		c.mu.Lock()
		defer c.mu.Unlock()
		return int64(c.newest)
	}, int64(revision-1)), err
}
