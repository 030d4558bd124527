package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
)

// InterruptTimeout is how long a stop or a reload waits for devices after it has interrupted them.
const InterruptTimeout = 3 * time.Second

// A Service is background work that runs beside the channels, such as alerts or bulk jobs.
type Service interface {
	// Run returns after ctx has ended. What is under way at that time may go on until workCtx ends.
	Run(ctx, workCtx context.Context)
}

// Run works until ctx ends. It then stops the sources and the services, and
// waits for the messages in flight. After [Options.StopTimeout], or when hurry
// ends, it interrupts the devices, and their messages stay queued. It returns
// an error only if a device ignores that too.
func (e *Engine) Run(ctx, hurry context.Context, services ...Service) error {
	e.options.Log.Info("the node has started", "event", "node.started", "build", e.options.Build)
	defer e.options.Log.Info("the node has stopped", "event", "node.stopped")
	defer e.interrupt(nil)

	stopped, markStopped := context.WithCancel(context.Background())
	go func() {
		defer markStopped()
		e.run(ctx, services)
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
	timedOut := backoff.Sleep(stopped, InterruptTimeout)
	if timedOut {
		return errors.New("a device did not return when it was interrupted; its message stays queued")
	}
	return nil
}

// run starts the goroutines in three groups, and stops them in this order:
// those that bring in work, those that dispatch it, and those that report on it.
func (e *Engine) run(ctx context.Context, services []Service) {
	var intake, dispatch, reports sync.WaitGroup
	dispatching, stopDispatching := context.WithCancel(e.workCtx)
	reporting, stopReporting := context.WithCancel(e.workCtx)

	reports.Go(func() { e.events.Run(reporting, e.database.Report) })
	reports.Go(func() { e.deviceReporter.Run(reporting, e.database.Report) })
	reports.Go(func() { reportStalls(reporting, e.db, e.Snapshot) })
	reports.Go(func() { newSampler(e).run(reporting) })

	dispatch.Go(func() { newLeaseManager(e).run(dispatching) })

	for _, service := range services {
		intake.Go(func() { service.Run(ctx, e.workCtx) })
	}
	intake.Go(func() { e.secretScan.Run(ctx, e.database.Report) })
	intake.Go(func() { e.watchHalts(ctx) })
	intake.Go(func() { e.watchUnconfirmed(ctx) })
	intake.Go(func() { e.reloadWhenAsked(ctx) })
	intake.Go(func() { reportConnections(ctx, e.db, e.Snapshot) })
	intake.Go(func() { reportPolls(ctx, e.db, e.Snapshot, e.database.Report) })
	intake.Go(func() { watchDoubts(ctx, e.db, e.Snapshot) })
	intake.Go(func() { e.warnOfStranded(ctx) })
	intake.Go(func() { e.runSources(ctx) })

	intake.Wait()
	stopDispatching()
	dispatch.Wait()
	stopReporting()
	reports.Wait()
}

// runSources starts the sources. It returns when ctx has ended, and with it every source and any reload.
func (e *Engine) runSources(ctx context.Context) {
	e.reloadMu.Lock()
	e.running = ctx
	for _, c := range e.Snapshot().Channels {
		c.start(ctx)
	}
	e.reloadMu.Unlock()

	<-ctx.Done()
	e.reloadMu.Lock()
	defer e.reloadMu.Unlock()
	for _, c := range e.Snapshot().Channels {
		c.lifecycle.sources.Wait()
	}
}
