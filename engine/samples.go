package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// A sampler writes down what this node's queues have counted.
type sampler struct {
	*Engine
	serial int64
	// unsent is a report that the database has not confirmed. It is sent again as it is, while the queues go on counting.
	unsent *repository.Report
}

// run reports at the end of each step, and once more when ctx ends.
func (s *sampler) run(ctx context.Context) {
	var pruned time.Time
	for {
		step := time.Now().Truncate(repository.SampleEvery)
		if !backoff.Sleep(ctx, time.Until(step.Add(repository.SampleEvery))) {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			if err := s.report(last, step); err != nil {
				s.options.Log.Debug("the charts will lack this node's last moments", "cause", repository.Cause(err))
			}
			return
		}
		err := s.report(ctx, step)
		if err == nil && time.Since(pruned) > time.Minute {
			pruned, err = time.Now(), s.db.PruneSamples(ctx, time.Now())
		}
		if err != nil {
			s.trouble(err)
		}
	}
}

func (s *sampler) report(ctx context.Context, step time.Time) error {
	if s.unsent != nil {
		if err := s.db.Report(ctx, s.unsent); err != nil {
			return err
		}
	}
	s.serial++
	s.unsent = &repository.Report{Serial: s.serial, At: step, Queues: map[repository.QueueID]repository.Activity{}, Handed: map[repository.Link]int64{}}
	for _, q := range s.loaded().queues {
		q.queue.Drain(s.unsent)
	}
	err := s.db.Report(ctx, s.unsent)
	if err == nil {
		s.unsent = nil
	}
	return err
}

// A Series is what some queues did in a period, on all nodes. A step in which no node ran has no sample.
type Series struct {
	repository.Period
	Until   time.Time
	Samples []repository.Sample
}

// Series returns a period of one channel, or of all if channel is empty. See [Queue.Series].
func (e *Engine) Series(ctx context.Context, channel, period string) (Series, error) {
	if channel == "" {
		return e.series(ctx, slices.Collect(maps.Keys(e.loaded().queues)), period)
	}
	c, err := e.channel(channel)
	if err != nil {
		return Series{}, err
	}
	var ids []repository.QueueID
	for _, q := range c.queues {
		ids = append(ids, q.queue.ID)
	}
	return e.series(ctx, ids, period)
}

// Series returns the period with the given name, out of [repository.Periods].
// Without a name it is the hour, or the last minutes if they hold all of the hour's samples.
func (q *Queue) Series(ctx context.Context, period string) (Series, error) {
	return q.engine.series(ctx, []repository.QueueID{q.queue.ID}, period)
}

func (e *Engine) series(ctx context.Context, ids []repository.QueueID, name string) (Series, error) {
	periods := repository.Periods()
	if name == "" {
		hour, err := e.series(ctx, ids, "hour")
		if err != nil || len(hour.Samples) > 0 && hour.Samples[0].At.Before(periods[0].Start(hour.Until)) {
			return hour, err
		}
		name = periods[0].Name
	}
	i := slices.IndexFunc(periods, func(p repository.Period) bool { return p.Name == name })
	if i < 0 {
		return Series{}, refuse(ErrInvalid, "there is no period %.64q; use minutes, hour, day or week", name)
	}
	now := time.Now()
	samples, err := e.db.Samples(ctx, ids, periods[i], now)
	return Series{periods[i], now, samples}, unavailable(err)
}

// reported returns the end of the last step that every node has had time to report.
func reported() time.Time {
	return time.Now().Add(-repository.SampleEvery / 4).Truncate(repository.SampleEvery)
}

// TrendStep is the time that one value of a trend covers.
const TrendStep = 10 * time.Second

// Trends returns, by channel, how many messages a second its queues settled in each [TrendStep] of the last minutes.
func (e *Engine) Trends(ctx context.Context) (map[string][]float64, error) {
	p, until := repository.Periods()[0], reported()
	from := until.Add(-p.Length)
	loaded := e.loaded()
	trends := make(map[string][]float64, len(loaded.channels))
	for _, c := range loaded.channels {
		trends[c.Name] = make([]float64, p.Length/TrendStep)
	}
	err := e.db.Throughput(ctx, p, from, until, func(id repository.QueueID, at time.Time, _, settled int64) {
		if q := loaded.queues[id]; q != nil {
			trends[q.Channel][at.Sub(from)/TrendStep] += float64(settled) / TrendStep.Seconds()
		}
	})
	return trends, unavailable(err)
}
