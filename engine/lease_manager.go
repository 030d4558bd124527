package engine

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository/cluster"
)

const (
	// heartbeatInterval is how often a node reports that it is alive, and reads which node owns each queue.
	heartbeatInterval = time.Second
	// takeoverTimeout is how long this node waits for the assigned node to take a queue that has no owner.
	// After that, this node takes it.
	takeoverTimeout = heartbeatInterval * 3 / 2
)

// A leaseManager takes the leases of this node's share of the queues, and dispatches each queue while
// it has the lease. It releases the leases that another node should have. Each node has one.
//
// Only the goroutine of [leaseManager.run] changes its fields.
type leaseManager struct {
	engine *Engine
	// session is the connection that keeps this node's leases. It is nil while the node has not joined the cluster.
	session *cluster.Session
	// sessionCtx is for the session's statements. Cancelling a statement closes the connection and loses the leases.
	// So sessionCtx ends only after interrupted attempts have had time to be stored.
	sessionCtx context.Context

	// announced and announcedRefusedReload are what this node has last published to the others.
	announced              *Snapshot
	announcedRefusedReload *cluster.RefusedReload

	runs        map[record.QueueID]*leaseRun
	dispatchers sync.WaitGroup
	// unownedSince has, for each queue that another node should take, when this node first saw it without an owner.
	unownedSince map[record.QueueID]time.Time
}

func newLeaseManager(e *Engine) *leaseManager {
	return &leaseManager{engine: e, runs: map[record.QueueID]*leaseRun{}}
}

// run returns when ctx has ended and the attempts in progress are stored. It keeps
// each lease until then, so that no other node repeats those messages.
func (m *leaseManager) run(ctx context.Context) {
	sessionCtx, cancelSession := context.WithCancel(context.Background())
	defer cancelSession()
	stopTimer := afterGracePeriod(m.engine.workCtx, queue.SettleTimeout, cancelSession)
	defer stopTimer()
	m.sessionCtx = sessionCtx

	m.loop(ctx, m.engine.dispatchable)

	// The node is stopping. It goes on sending heartbeats, but wants no queue,
	// so each lease is released as soon as its dispatcher has returned.
	draining, markDrained := context.WithCancel(context.Background())
	go func() {
		m.dispatchers.Wait()
		markDrained()
	}()
	noQueues := &Snapshot{Channels: m.engine.Snapshot().Channels}
	m.loop(draining, func() *Snapshot { return noQueues })
	if m.session != nil {
		m.session.Leave()
	}
}

// loop sends heartbeats until ctx ends. wanted returns the queues that this node is ready to dispatch.
// After an error it closes the session, and the next heartbeat joins the cluster again.
func (m *leaseManager) loop(ctx context.Context, wanted func() *Snapshot) {
	for ctx.Err() == nil {
		err := m.heartbeat(ctx, wanted())
		if err == nil {
			err = m.listen(ctx)
		}
		if err == nil {
			continue
		}
		m.engine.database.Report(err)
		if m.session != nil {
			m.session.Close()
			m.session = nil
			m.announced = nil
		}
		backoff.Sleep(ctx, heartbeatInterval/4)
	}
}

// heartbeat reports that this node is alive, reads the state of the cluster, and takes and releases leases.
func (m *leaseManager) heartbeat(ctx context.Context, wanted *Snapshot) (err error) {
	rejoined := m.session == nil
	if rejoined {
		m.session, err = cluster.Join(ctx, m.engine.db, m.engine.options.Node)
		if err != nil {
			return err
		}
	}
	view, err := m.announce(wanted)
	if err != nil {
		return err
	}
	m.engine.database.Report(nil)
	if view.Reload {
		wake.Signal(m.engine.reloadAsked)
	}
	m.checkLeases(view, rejoined)

	take, release := m.rebalance(view, wanted)
	leases, err := m.session.ExchangeLeases(m.sessionCtx, take, release)
	if err != nil {
		return err
	}
	for _, lease := range leases {
		q := wanted.Queues[lease.Queue]
		if view.Queues[lease.Queue].Owner != view.Self && len(view.Peers) > 1 {
			q.Log.Info("this node has taken the queue", "event", "queue.taken")
		}
		m.startDispatcher(ctx, q, lease)
	}
	return nil
}

// announce sends the heartbeat itself, with this node's channels and queues if they have changed since the last one.
func (m *leaseManager) announce(wanted *Snapshot) (cluster.View, error) {
	var presence *cluster.Presence
	refusedReload := m.engine.refusedReload.Load()
	if m.announced != wanted || m.announcedRefusedReload != refusedReload {
		presence = &cluster.Presence{
			Build:         m.engine.options.Build,
			StartedAt:     m.engine.started,
			Channels:      map[string]string{},
			Queues:        wanted.QueueIDs(),
			RefusedReload: refusedReload,
		}
		for _, c := range wanted.Channels {
			presence.Channels[c.Name] = c.Version
		}
	}
	view, err := m.session.Heartbeat(m.sessionCtx, presence)
	if err != nil {
		return view, err
	}
	m.announced = wanted
	m.announcedRefusedReload = refusedReload
	return view, nil
}

// checkLeases revokes the runs whose lease this node has lost, and gives the others their queue's revision.
// The epoch is a counter that rises with each new lease of a queue.
func (m *leaseManager) checkLeases(view cluster.View, rejoined bool) {
	for id, run := range m.runs {
		stored := view.Queues[id]
		if stored.Owner != view.Self || stored.Epoch != run.epoch {
			run.revoke()
			continue
		}
		run.queue.NoteRevision(stored.Revision)
		if rejoined {
			run.queue.NotifyNewMessages() // notifications may have been missed while there was no session
		}
	}
}

// rebalance returns the leases to take or renew, and those to release. A queue that is still being
// dispatched is in neither list. If its run should end, rebalance drains it, and a later heartbeat does the rest.
func (m *leaseManager) rebalance(view cluster.View, wanted *Snapshot) (take, release []record.QueueID) {
	owners := make(map[record.QueueID]cluster.NodeID, len(view.Queues))
	for id, q := range view.Queues {
		owners[id] = q.Owner
	}
	assigned := assignQueues(view.Peers, owners)
	unownedSince := map[record.QueueID]time.Time{}
	for id, owner := range owners {
		q := wanted.Queues[id]
		assignedHere := q != nil && assigned[id] == view.Self
		if run := m.runs[id]; run != nil && !run.isDone() {
			reloaded := run.queue != q
			if !assignedHere || reloaded {
				run.drain()
			}
			continue
		}
		delete(m.runs, id)

		ownedHere := owner == view.Self
		ownedElsewhere := owner != 0 && !ownedHere
		switch {
		case ownedHere && !assignedHere:
			release = append(release, id)
		case ownedElsewhere || q == nil:
			// This node cannot take it.
		case assignedHere:
			take = append(take, id)
		default:
			// Another node should take it, but that node may have frozen since its last heartbeat.
			since := m.unownedSince[id]
			if since.IsZero() {
				since = time.Now()
			} else if time.Since(since) > takeoverTimeout {
				take = append(take, id)
			}
			unownedSince[id] = since
		}
	}
	m.unownedSince = unownedSince
	return take, release
}

// listen passes the database's notifications on, until the next heartbeat is due or an early one is requested.
func (m *leaseManager) listen(ctx context.Context) error {
	listening, cancel := context.WithTimeout(ctx, heartbeatInterval)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	waiting.Go(func() {
		select {
		case <-listening.Done():
		case <-m.engine.heartbeatNow:
			cancel()
		}
	})
	return m.session.Listen(listening, func(id record.QueueID) {
		run := m.runs[id]
		switch {
		case run != nil:
			run.queue.NotifyNewMessages()
		case id == cluster.HaltHint:
			wake.Signal(m.engine.haltsChanged)
		case id == cluster.NodeChangeHint:
			cancel()
		}
	})
}
