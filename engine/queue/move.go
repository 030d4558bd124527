package queue

import (
	"context"
	"maps"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// Move is [Queue.Copy] for messages that leave their own queue in the same
// commit. Each keeps its resume point, key and fields, and passes the queue's dedup.
func (q *Queue) Move(ctx context.Context, step repository.Step, movers []repository.Mover, history string) error {
	originals := make([]repository.Original, len(movers))
	for i, m := range movers {
		originals[i] = m.Original
	}
	return q.copy(ctx, step, originals, history, func(ctx context.Context, i int, e *entrant) (party, error) {
		from, a, m := movers[i], &e.arrival, e.message
		if _, err := q.label(ctx, e); err != nil {
			return nil, err
		}
		a.Ahead, a.DedupKey = from.Ahead, ""
		if from.Key != "" && from.Key != a.Key {
			// The queue's own messages of the same customer may have another key, and must not pass this one.
			a.Key, m.Key, a.Rule = from.Key, from.Key, repository.ForeignRule
		}
		if a.Fields == nil {
			a.Fields = map[string]string{}
		}
		maps.Copy(a.Fields, from.Fields)
		a.Device, a.Progress.Body, a.Progress.Meta = from.Resume.Device, from.Resume.Body, from.Resume.Meta
		a.FinalRestricted = from.Resume.FinalRestricted
		m.Restricted = m.Restricted || a.FinalRestricted
		if from.Resume.Body != nil {
			m.SetBody(from.Resume.Body)
		}
		if from.Resume.Meta != "" {
			m.Meta = record.DecodeMeta(from.Resume.Meta)
		}
		return party{e}, nil
	})
}
