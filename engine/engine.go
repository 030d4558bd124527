// Package engine runs channels: it supervises their sources, owns and
// dispatches their queues, and offers the operations that the API and the
// console share.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/eventlog"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// Options are a server's settings. Each zero field has a default.
type Options struct {
	// Node is this server's name among those that share the database.
	Node string
	// Build is the version of the program.
	Build string
	Log   *slog.Logger
	// MaxBody is the largest body that is taken in or made: 64 MB.
	MaxBody devices.Size
	// MaxPage is the most messages in one page: 1,000.
	MaxPage int
	// Remember is how long a source's message id marks a redelivery: 24 hours.
	Remember time.Duration
	// StopTimeout is how long a stop waits for work in flight: 30 seconds.
	StopTimeout time.Duration
	// Retention is how long a settled message that is no error is kept where its queue doesn't say: 30 days.
	Retention time.Duration
	// AuditRetention is how long an entry of the audit log is kept: 365 days.
	AuditRetention time.Duration
	// EventRetention is how long an event is kept: 30 days.
	EventRetention time.Duration
	// Maintenance is when retention is applied: every minute.
	Maintenance *schedule.Schedule
	// Quota caps what waits in all queues together: no cap.
	Quota repository.Quota
	// MaxHops is the most branches that a message and its forebears may take: 16.
	MaxHops int
	// MemoryBudget caps the bodies in memory and what devices make of them, over all queues: 256 MB.
	MemoryBudget devices.Size
	// Alerts says where notices go by default, and how e-mail is sent.
	Alerts AlertOptions
	// Load reads the channel files again. Without it the engine cannot reload.
	Load func() ([]*config.Channel, config.Findings)
}

// An Engine runs a set of channels on one node.
type Engine struct {
	options  Options
	db       *repository.DB
	loadout  atomic.Pointer[loadout]
	database *health
	counters counterBook
	outage   outage
	events   *eventlog.Log
	review   *review
	// trials has an entry for each expression that is being tried.
	trials chan struct{}
	// imports holds a place for each import that is under way.
	imports chan struct{}
	// line is where senders wait at the server's quota.
	line   *queue.Line
	budget *budget.Budget
	// jobAdded wakes the runner of jobs.
	jobAdded chan struct{}
	// haltHint wakes the watcher of halts.
	haltHint     chan struct{}
	readingHalts sync.Mutex
	// beatNow wakes the owner, and reloadAsked passes on another node's request.
	beatNow, reloadAsked chan struct{}
	started              time.Time
	// work ends when every device should give up.
	work      context.Context
	interrupt context.CancelCauseFunc
	// reloading is held through a reload. It guards running, which is the context of [Engine.Run].
	reloading sync.Mutex
	running   context.Context
}

// New opens the channels' devices and registers their queues. Nothing moves
// until [Engine.Run]. The caller closes the engine, and then db.
func New(ctx context.Context, db *repository.DB, channels []*config.Channel, o Options) (*Engine, error) {
	o.Node = cmp.Or(o.Node, "sluice")
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.MaxBody = cmp.Or(o.MaxBody, stage.DefaultMaxBody)
	o.MaxPage = cmp.Or(o.MaxPage, 1000)
	o.Remember = cmp.Or(o.Remember, 24*time.Hour)
	o.StopTimeout = cmp.Or(o.StopTimeout, 30*time.Second)
	o.Retention = cmp.Or(o.Retention, 30*24*time.Hour)
	o.AuditRetention = cmp.Or(o.AuditRetention, 365*24*time.Hour)
	o.EventRetention = cmp.Or(o.EventRetention, 30*24*time.Hour)
	o.MemoryBudget = cmp.Or(o.MemoryBudget, 256*devices.MB)
	o.MaxHops = cmp.Or(o.MaxHops, stage.DefaultMaxHops)
	if o.Maintenance == nil {
		everyMinute, err := schedule.Parse("* * * * *", "")
		if err != nil {
			return nil, err
		}
		o.Maintenance = &everyMinute
	}
	events := eventlog.New(db, o.Node, o.Log.Handler())
	o.Log = events.Logger()
	e := &Engine{
		line:    queue.NewLine(db, repository.Server, o.Quota),
		budget:  budget.New(o.MemoryBudget),
		options: o, db: db, events: events, jobAdded: make(chan struct{}, 1), trials: make(chan struct{}, maxTrials),
		beatNow: make(chan struct{}, 1), reloadAsked: make(chan struct{}, 1), started: time.Now(),
		haltHint: make(chan struct{}, 1), imports: make(chan struct{}, maxImports),
		database: &health{log: o.Log, sick: "the database is failing; work waits for it", well: "the database is back", sickKind: "database.down", wellKind: "database.back"},
	}
	e.work, e.interrupt = context.WithCancelCause(context.Background())
	e.loadout.Store(&loadout{})
	if err := e.load(ctx, channels); err != nil {
		return nil, err
	}
	review, err := startReview(ctx, db, e.loaded())
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("cannot check the stored messages for secrets: %s", repository.Cause(err))
	}
	e.review = review
	return e, nil
}

// Options returns the settings in force. Its Log feeds the event log.
func (e *Engine) Options() Options { return e.options }

// Close releases the devices, and stores the last events. Run has returned, and no operation is under way.
func (e *Engine) Close() {
	for _, c := range e.loaded().channels {
		c.close()
	}
	e.events.Close()
}

// lastCall is how long a stop waits for devices after telling them to give up.
const lastCall = 3 * time.Second

// Run works until ctx ends, and then stops: the sources first, and then the
// work in flight. At the stop's deadline, or when hurry ends, it interrupts
// the devices, whose messages stay queued. It returns an error only if some
// device ignored that too.
func (e *Engine) Run(ctx, hurry context.Context) error {
	e.options.Log.Info("the node has started", "event", "node.started", "build", e.options.Build)
	defer e.options.Log.Info("the node has stopped", "event", "node.stopped")
	defer e.interrupt(nil)
	stopped, markStopped := context.WithCancel(context.Background())
	go func() {
		defer markStopped()
		e.run(ctx, e.work)
	}()

	<-ctx.Done()
	deadline := time.NewTimer(e.options.StopTimeout)
	defer deadline.Stop()
	select {
	case <-stopped.Done():
		return nil
	case <-hurry.Done():
		e.interrupt(errors.New("the server was told to stop at once"))
	case <-deadline.C:
		e.interrupt(fmt.Errorf("the server stopped after waiting %s", units.FormatDuration(e.options.StopTimeout)))
	}
	if backoff.Sleep(stopped, lastCall) {
		return errors.New("a device did not return when it was interrupted; its message stays queued")
	}
	return nil
}

func (e *Engine) run(ctx, work context.Context) {
	dispatching, stopDispatching := context.WithCancel(work)
	sampling, stopSampling := context.WithCancel(work)
	var first, then, last sync.WaitGroup
	last.Go(func() { e.events.Run(sampling, e.trouble) })
	last.Go(func() { (&sampler{Engine: e}).run(sampling) })
	then.Go(func() { newOwner(e).run(dispatching) })
	first.Go(func() { e.review.run(ctx, e.trouble) })
	first.Go(func() { e.runJobs(ctx) })
	first.Go(func() { e.watchAlerts(ctx, work) })
	first.Go(func() { e.foldCounts(ctx) })
	first.Go(func() { e.watchHalts(ctx) })
	first.Go(func() { e.reportStalls(ctx) })
	first.Go(func() { e.watchDoubts(ctx) })
	first.Go(func() { e.maintain(ctx) })
	first.Go(func() { e.reloadWhenAsked(ctx) })
	first.Go(func() { e.warnOfStranded(ctx) })
	first.Go(func() { e.runSources(ctx) })
	first.Wait()
	stopDispatching()
	then.Wait()
	stopSampling()
	last.Wait()
}

// runSources returns when ctx has ended, and with it every source and any reload.
func (e *Engine) runSources(ctx context.Context) {
	e.reloading.Lock()
	e.running = ctx
	for _, c := range e.loaded().channels {
		c.start(ctx)
	}
	e.reloading.Unlock()

	<-ctx.Done()
	e.reloading.Lock()
	defer e.reloading.Unlock()
	for _, c := range e.loaded().channels {
		c.shift.sources.Wait()
	}
}
