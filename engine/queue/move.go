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
	return q.copy(ctx, step, originals, history, func(i int, e *entrant) {
		from, a, m := movers[i], &e.arrival, e.message
		a.Ahead, a.DedupKey = from.Ahead, ""
		if from.Key != "" {
			a.Key, m.Key = from.Key, from.Key
		}
		if a.Fields == nil {
			a.Fields = map[string]string{}
		}
		maps.Copy(a.Fields, from.Fields)
		a.Device, a.Progress.Body, a.Progress.Meta = from.Resume.Device, from.Resume.Body, from.Resume.Meta
		if from.Resume.Body != nil {
			m.SetBody(from.Resume.Body)
		}
		if from.Resume.Meta != "" {
			m.Meta = record.DecodeMeta(from.Resume.Meta)
		}
	})
}
