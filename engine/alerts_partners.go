package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// briefFailure is how long a message may retry, while others pass its device, before an alert counts it.
// A busy partner that fails one request in a hundred always has some message retrying.
const briefFailure = 10 * time.Second

// failingPartners returns the Partners of an alert's reading, for each watched queue that this node owns.
func (a *alerter) failingPartners(ctx context.Context, r *repository.Readings) (map[repository.QueueID]map[string]string, error) {
	var queues []*Queue
	for id, vitals := range r.Vitals {
		if w := a.watches[id]; vitals.Queued > 0 && w.devices != nil {
			queues = append(queues, w.Queue)
		}
	}
	failing, err := a.firstFailing(ctx, queues)
	if err != nil || len(failing) == 0 {
		return nil, err
	}
	statuses, err := a.db.Statuses(ctx, slices.Collect(maps.Keys(failing)))
	if err != nil {
		return nil, err
	}
	partners := map[repository.QueueID]map[string]string{}
	for id, messages := range failing {
		w, status := a.watches[id], new(statuses[id])
		failures, err := w.partnerFailures(ctx, status, messages)
		if err != nil {
			return nil, err
		}
		partners[id] = map[string]string{}
		for _, d := range w.devices {
			f := failureAt(failures, d.Name)
			if f != nil && (d.health.fault.Load() != nil || f.summary.Doubt.IsSuspect() || time.Since(f.Since) >= briefFailure) {
				partners[id][d.Name] = f.alertSummary(w.stopped(status) != "")
			}
		}
	}
	return partners, nil
}
