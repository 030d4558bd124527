package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

// Poller returns the channel's source if it polls, and otherwise nil.
func (c *Channel) Poller() devices.Poller {
	poller, _ := c.OpenDevices[0].opened.(devices.Poller)
	return poller
}

// reportPolls publishes, once a second, the status of the polling sources that run on this
// node. It also passes them the operators' requests for a poll, whichever node took those.
func reportPolls(ctx context.Context, db *repository.DB, snapshot func() *Snapshot, reportDatabase func(error)) {
	var reported map[record.QueueID]devices.PollStatus
	for backoff.Sleep(ctx, time.Second) {
		pollers, statuses := runningPollers(snapshot())
		if len(pollers) == 0 {
			reported = nil
			continue
		}
		changed := maps.Clone(statuses)
		maps.DeleteFunc(changed, func(queue record.QueueID, status devices.PollStatus) bool {
			last, known := reported[queue]
			return known && last == status
		})
		requested, err := devicestate.ReportPolls(ctx, db, changed, slices.Collect(maps.Keys(pollers)))
		if err != nil {
			reportDatabase(err)
			continue
		}
		reported = statuses
		for _, queue := range requested {
			pollers[queue].PollNow()
		}
	}
}

// runningPollers returns the polling sources that run on this node, and their statuses without secrets.
func runningPollers(s *Snapshot) (map[record.QueueID]devices.Poller, map[record.QueueID]devices.PollStatus) {
	pollers := map[record.QueueID]devices.Poller{}
	statuses := map[record.QueueID]devices.PollStatus{}
	for _, c := range s.Channels {
		poller := c.Poller()
		if poller == nil {
			continue
		}
		status, running := poller.PollStatus()
		if !running {
			continue
		}
		status.Error = c.Redactor.String(status.Error)
		status.Waiting = c.Redactor.String(status.Waiting)
		pollers[c.Queues[0].ID] = poller
		statuses[c.Queues[0].ID] = status
	}
	return pollers, statuses
}
