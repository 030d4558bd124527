package health

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

const (
	reportInterval = time.Second
	// flushTimeout is how long [Reporter.Flush] waits for the database.
	flushTimeout = 500 * time.Millisecond
)

// A Reporter stores the results and the faults of this node's devices, so that every node can read them.
type Reporter struct {
	db   *repository.DB
	node string
	// running returns the recorders of the devices that run on this node now.
	running func() map[*Recorder]bool
	// recorders has a *Recorder for the [telemetry.DeviceKey] of each device that this node has loaded.
	recorders sync.Map

	// busy has an entry during a report. It guards the fields below.
	busy   chan struct{}
	serial int64
	// unsent is a report that the database has not confirmed. It is sent again unchanged, so that it is not counted twice.
	unsent *monitor.DeviceReport
}

// NewReporter returns the reporter of the named node. It calls running before each report.
func NewReporter(db *repository.DB, node string, running func() map[*Recorder]bool) *Reporter {
	return &Reporter{db: db, node: node, running: running, busy: make(chan struct{}, 1)}
}

// Recorder returns the recorder of a device.
func (r *Reporter) Recorder(key telemetry.DeviceKey) *Recorder {
	recorder, _ := r.recorders.LoadOrStore(key, new(Recorder))
	return recorder.(*Recorder)
}

// Run reports once a second, and once more when ctx ends. It gives its errors to reportDatabase.
func (r *Reporter) Run(ctx context.Context, reportDatabase func(error)) {
	renewedAt := time.Now()
	for backoff.Sleep(ctx, reportInterval) {
		renew := time.Since(renewedAt) >= monitor.FaultRenewal
		err := r.report(ctx, renew)
		if err == nil && renew {
			renewedAt = time.Now()
			err = monitor.PruneDeviceRecords(ctx, r.db)
		}
		if err != nil && ctx.Err() == nil {
			reportDatabase(err)
		}
	}
	r.Flush(context.WithoutCancel(ctx))
}

// Flush reports now, if there is anything new. After a failure the next report stores the same.
func (r *Reporter) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = r.report(ctx, false) // Run reports an outage
}

// Report is [Reporter.Flush] for a caller who must know that everything is stored.
func (r *Reporter) Report(ctx context.Context) error { return r.report(ctx, false) }

func (r *Reporter) report(ctx context.Context, renew bool) error {
	select {
	case r.busy <- struct{}{}:
		defer func() { <-r.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := r.send(ctx); err != nil {
		return err
	}
	r.unsent = r.collect(renew)
	return r.send(ctx)
}

func (r *Reporter) send(ctx context.Context) error {
	if r.unsent == nil {
		return nil
	}
	err := monitor.AddDeviceReport(ctx, r.db, r.unsent)
	if err == nil {
		r.unsent = nil
	}
	return err
}

// collect returns the next report, or nil if nothing has changed.
func (r *Reporter) collect(renew bool) *monitor.DeviceReport {
	running := r.running()
	var changes []monitor.DeviceChange
	for key, value := range r.recorders.Range {
		recorder := value.(*Recorder)
		change, changed := recorder.drain(running[recorder], renew)
		if changed {
			change.DeviceKey = key.(telemetry.DeviceKey)
			changes = append(changes, change)
		}
	}
	if changes == nil {
		return nil
	}
	r.serial++
	return &monitor.DeviceReport{Serial: r.serial, Node: r.node, Devices: changes}
}
