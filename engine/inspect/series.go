package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// A Series is what some queues did in a period, on all nodes. A step in which no node ran has no sample.
type Series struct {
	telemetry.Period
	Until   time.Time
	Samples []telemetry.Sample
}

// Series returns a period of one channel, or of all if channel is empty. See [Queue.Series].
func (in *Inspector) Series(ctx context.Context, channel, period string) (Series, error) {
	if channel == "" {
		return in.series(ctx, in.snapshot().QueueIDs(), period)
	}
	c, err := in.snapshot().Channel(channel)
	if err != nil {
		return Series{}, err
	}
	var ids []record.QueueID
	for _, q := range c.Queues {
		ids = append(ids, q.ID)
	}
	return in.series(ctx, ids, period)
}

// Series returns the period with the given name, out of [telemetry.Periods].
// Without a name it is the hour, or the last minutes if they contain all of the hour's samples.
func (q *Queue) Series(ctx context.Context, period string) (Series, error) {
	return q.in.series(ctx, []record.QueueID{q.ID}, period)
}

func (in *Inspector) series(ctx context.Context, ids []record.QueueID, name string) (Series, error) {
	periods := telemetry.Periods()
	if name == "" {
		hour, err := in.series(ctx, ids, "hour")
		hasOlder := len(hour.Samples) > 0 && hour.Samples[0].At.Before(periods[0].Start(hour.Until))
		if err != nil || hasOlder {
			return hour, err
		}
		name = periods[0].Name
	}
	i := slices.IndexFunc(periods, func(p telemetry.Period) bool { return p.Name == name })
	if i < 0 {
		return Series{}, errs.New(errs.ErrInvalid, "there is no period %.64q; use minutes, hour, day or week", name)
	}
	now := time.Now()
	samples, err := monitor.Samples(ctx, in.db, ids, periods[i], now)
	return Series{Period: periods[i], Until: now, Samples: samples}, errs.Database(err)
}

// lastReportedStep returns the end of the last step that every node has had time to report.
func lastReportedStep() time.Time {
	return time.Now().Add(-telemetry.SampleInterval / 4).Truncate(telemetry.SampleInterval)
}

// TrendStep is the time that one value of a trend covers.
const TrendStep = 10 * time.Second

// Trends returns, by channel, how many messages a second its queues settled in each [TrendStep] of the last minutes.
func (in *Inspector) Trends(ctx context.Context) (map[string][]float64, error) {
	p := telemetry.Periods()[0]
	until := lastReportedStep()
	from := until.Add(-p.Length)
	loaded := in.snapshot()
	trends := make(map[string][]float64, len(loaded.Channels))
	for _, c := range loaded.Channels {
		trends[c.Name] = make([]float64, p.Length/TrendStep)
	}
	err := monitor.Throughput(ctx, in.db, p, from, until, func(id record.QueueID, at time.Time, _, settled int64) {
		if q := loaded.Queues[id]; q != nil {
			trends[q.Channel.Name][at.Sub(from)/TrendStep] += float64(settled) / TrendStep.Seconds()
		}
	})
	return trends, errs.Database(err)
}
