package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/eventlog"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/secretscan"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// An Engine runs a set of channels on one node.
type Engine struct {
	options    Options
	started    time.Time
	db         *repository.DB
	database   *health.Database
	events     *eventlog.Log
	secretScan *secretscan.Scan
	budget     *budget.Budget
	counters   counterSet
	// deviceReporter stores the results and the faults of the devices.
	deviceReporter *health.Reporter
	// serverQuota is where senders wait for room under the server's quota.
	serverQuota *queue.WaitList

	current atomic.Pointer[Snapshot]
	// refusedReload is nil unless the last reload was refused.
	refusedReload atomic.Pointer[cluster.RefusedReload]

	// haltsChanged wakes [Engine.watchHalts], heartbeatNow wakes the [leaseManager],
	// and reloadAsked wakes [Engine.reloadWhenAsked].
	haltsChanged, heartbeatNow, reloadAsked chan struct{}
	// haltsMu is held while the pause gates of the channels are set.
	haltsMu sync.Mutex

	// workCtx is the context of the devices' calls. It ends when a stop interrupts them.
	workCtx   context.Context
	interrupt context.CancelCauseFunc
	// reloadMu is held through a reload. It guards running, which is the context of [Engine.Run].
	reloadMu sync.Mutex
	running  context.Context
}

// New opens the channels' devices and registers their queues. No message moves
// until [Engine.Run]. The caller closes the engine, and then db.
func New(ctx context.Context, db *repository.DB, channels []*config.Channel, o Options) (*Engine, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	events := eventlog.New(db, o.Node, o.Log.Handler())
	o.Log = events.Logger()
	e := &Engine{
		options:      o,
		started:      time.Now(),
		db:           db,
		database:     health.NewDatabase(db, o.Log),
		events:       events,
		budget:       budget.New(o.MemoryBudget),
		serverQuota:  queue.NewWaitList(db, record.AllQueues, o.Quota),
		haltsChanged: make(chan struct{}, 1),
		heartbeatNow: make(chan struct{}, 1),
		reloadAsked:  make(chan struct{}, 1),
	}
	e.deviceReporter = health.NewReporter(db, o.Node, e.prepareDeviceReport)
	e.workCtx, e.interrupt = context.WithCancelCause(context.Background())
	e.current.Store(&Snapshot{})
	if err := e.load(ctx, channels); err != nil {
		return nil, err
	}
	e.secretScan, err = secretscan.Start(ctx, db, e.secretScanScope())
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("cannot check the stored messages for secrets: %s", repository.Cause(err))
	}
	return e, nil
}

// Options returns the settings, with the defaults filled in. What is written to its Log also goes to the event log.
func (e *Engine) Options() Options { return e.options }

// Database returns the health of the node's database. Services report their failures to it.
func (e *Engine) Database() *health.Database { return e.database }

// SecretScan returns the check for secrets in messages from before an upgrade.
func (e *Engine) SecretScan() *secretscan.Scan { return e.secretScan }

// Memory returns the use and the limit of each part of this node's memory budget.
func (e *Engine) Memory() []budget.Stats { return e.budget.Stats() }

// Close releases the devices, and stores the last events. Run must have returned, and no operation may be under way.
func (e *Engine) Close() {
	for _, c := range e.Snapshot().Channels {
		c.close()
	}
	e.events.Close()
}
