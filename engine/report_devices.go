package engine

import (
	"context"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// Key identifies the device in the database.
func (d *Device) Key() telemetry.DeviceKey {
	return telemetry.DeviceKey{Channel: d.Channel.ID, Device: d.id}
}

// FlushDeviceReports stores what this node's devices have done since its last report, so that a read finds it.
func (q *Queue) FlushDeviceReports(ctx context.Context) { q.engine.deviceReporter.Flush(ctx) }

// prepareDeviceReport brings the queues' recorders up to date, and returns the recorders of the devices that run on this node.
func (e *Engine) prepareDeviceReport() map[*health.Recorder]bool {
	running := map[*health.Recorder]bool{}
	for _, q := range e.Snapshot().Queues {
		q.results.NoteSettled(q.Totals.Processed.Load() + q.Totals.Filtered.Load())
		for _, d := range q.OwnDevices() {
			running[d.Results] = q.Dispatched() || q.runsEverywhere(d)
		}
	}
	return running
}

// storedReason returns the reason of a failure in the channel as it may be stored apart from its message. A channel
// that erases bodies stores only a generic cause, since a reason may quote a body.
func (c *Channel) storedReason(reason string) string {
	if erasesBodies(c.Channel) {
		return record.Cause(reason)
	}
	return reason
}
