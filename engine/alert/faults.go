package alert

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// briefFailure is how soon after its first failure a message must be due again for an alert to ignore it.
const briefFailure = 10 * time.Second

// deviceFaults returns the Faults of an alert's reading, for each watched queue that this node owns.
func (s *Service) deviceFaults(ctx context.Context, r *monitor.Readings) (map[record.QueueID][]string, error) {
	waiting := map[record.QueueID][]int64{}
	watched := map[*engine.Channel]bool{}
	for id := range r.Queues {
		waiting[id] = nil
		if w := s.watches[id]; w.watchesDevices {
			watched[w.Channel] = true
		}
	}
	channels := slices.Collect(maps.Keys(watched))
	statuses, err := s.operator.ChannelStatuses(ctx, channels)
	if err != nil {
		return nil, err
	}
	faults := map[record.QueueID][]string{}
	for i, c := range channels {
		for _, q := range c.Queues {
			for _, cause := range statuses[i].Causes {
				if cause.Queue != q.Name || cause.Fault == nil || r.Queues[q.ID] == nil {
					continue
				}
				if f := cause.Fault.Waiting; f != nil {
					waiting[q.ID] = append(waiting[q.ID], f.Message)
				}
				if !s.ignores(q.ID, cause.Fault) {
					faults[q.ID] = append(faults[q.ID], cause.Fault.Summary)
				}
			}
		}
	}
	s.lastWaiting = waiting
	return faults, nil
}

// ignores reports whether a fault is only a failure that is new since the last check, and will be retried soon.
// A busy partner that fails one request in a hundred always has such a failure, and needs no operator.
func (s *Service) ignores(queue record.QueueID, fault *inspect.DeviceFault) bool {
	if !fault.OnlyWaiting {
		return false
	}
	f := fault.Waiting
	before, checked := s.lastWaiting[queue]
	isNew := checked && !slices.Contains(before, f.Message)
	end := f.Since.Add(briefFailure)
	return isNew && f.DueBefore(end) && time.Now().Before(end)
}
