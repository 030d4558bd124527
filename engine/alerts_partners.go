package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// briefFailure is how soon after its first failure a message must be due again for an alert to overlook it.
const briefFailure = 10 * time.Second

// failingPartners returns the Partners of an alert's reading, for each watched queue that this node owns.
func (a *alerter) failingPartners(ctx context.Context, r *repository.Readings) (map[repository.QueueID]map[string]string, error) {
	var queues []*Queue
	found := map[repository.QueueID][]PartnerFailure{}
	for id, vitals := range r.Vitals {
		found[id] = nil
		if w := a.watches[id]; vitals.Queued > 0 && w.devices != nil {
			queues = append(queues, w.Queue)
		}
	}
	failing, err := a.firstFailing(ctx, queues)
	if err != nil {
		return nil, err
	}
	var statuses map[repository.QueueID]repository.QueueStatus
	if len(failing) > 0 {
		if statuses, err = a.db.Statuses(ctx, slices.Collect(maps.Keys(failing))); err != nil {
			return nil, err
		}
	}
	partners := map[repository.QueueID]map[string]string{}
	for id, messages := range failing {
		w, status := a.watches[id], new(statuses[id])
		if found[id], err = w.partnerFailures(ctx, status, messages); err != nil {
			return nil, err
		}
		partners[id] = map[string]string{}
		for _, d := range w.devices {
			if f := failureAt(found[id], d.Name); f != nil && !a.overlooks(id, d, f) {
				partners[id][d.Name] = f.alertSummary(w.stopped(status) != "")
			}
		}
	}
	a.lastFailures = found
	return partners, nil
}

// overlooks reports whether a failure is new since the last check, soon to be retried, and at a device that works.
// A busy partner that fails one request in a hundred always has such a one, and needs no operator.
func (a *alerter) overlooks(queue repository.QueueID, d *device, f *PartnerFailure) bool {
	before, checked := a.lastFailures[queue]
	isNew := checked && !slices.ContainsFunc(before, func(old PartnerFailure) bool { return old.Message == f.Message })
	end := f.Since.Add(briefFailure)
	isBrief := f.summary.DueAt.Before(end) && time.Now().Before(end)
	return isNew && isBrief && d.health.fault.Load() == nil
}
