package alert

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// briefFailure is how soon after its first failure a message must be due again for an alert to ignore it.
const briefFailure = 10 * time.Second

// failingPartners returns the Partners of an alert's reading, for each watched queue that this node owns.
func (s *Service) failingPartners(ctx context.Context, r *monitor.Readings) (map[record.QueueID]map[string]string, error) {
	var queues []*engine.Queue
	found := map[record.QueueID][]inspect.PartnerFailure{}
	for id, vitals := range r.Queues {
		found[id] = nil
		if w := s.watches[id]; vitals.Queued > 0 && w.devices != nil {
			queues = append(queues, w.Queue)
		}
	}
	failing, err := s.operator.FailingPartners(ctx, queues)
	if err != nil {
		return nil, err
	}
	partners := map[record.QueueID]map[string]string{}
	for id, failures := range failing {
		found[id] = failures
		partners[id] = map[string]string{}
		for _, d := range s.watches[id].devices {
			if f := inspect.FailureAt(failures, d.Name); f != nil && !s.ignores(id, d, f) {
				partners[id][d.Name] = f.AlertSummary()
			}
		}
	}
	s.lastFailures = found
	return partners, nil
}

// ignores reports whether a failure is new since the last check, will be retried soon, and is at a healthy
// device. A busy partner that fails one request in a hundred always has such a failure, and needs no operator.
func (s *Service) ignores(queue record.QueueID, d *engine.Device, f *inspect.PartnerFailure) bool {
	before, checked := s.lastFailures[queue]
	isNew := checked && !slices.ContainsFunc(before, func(old inspect.PartnerFailure) bool { return old.Message == f.Message })
	end := f.Since.Add(briefFailure)
	isBrief := f.DueBefore(end) && time.Now().Before(end)
	return isNew && isBrief && d.Fault() == nil
}
