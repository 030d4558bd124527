package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/repository"
)

// load loads the files of a node that starts. A channel whose edit has risks is loaded stopped.
func (e *Engine) load(ctx context.Context, files []*config.Channel) error {
	ctx = repository.AsWork(ctx)
	for {
		p, err := plan.New(ctx, e.db, e.options.Node, nil, files)
		if err != nil {
			return err
		}
		if err := p.Assess(ctx, false); err != nil {
			return err
		}
		warnings := p.RelaxForStart()
		err = e.apply(ctx, p)
		if errors.Is(err, repository.ErrStale) {
			continue // another node has changed the stored channels
		}
		if err != nil {
			return err
		}
		for _, text := range warnings {
			e.options.Log.Warn(text, "event", "channel.ids_forgotten")
		}
		return nil
	}
}

// apply opens the plan's new and changed channels, stores the plan, and makes it the
// node's snapshot. It starts and stops nothing. After an error nothing has changed.
// The error is [repository.ErrStale] if the plan must be made again.
func (e *Engine) apply(ctx context.Context, p *plan.Plan) (err error) {
	before := e.Snapshot()
	var all, opened []*Channel
	defer func() {
		if err != nil {
			for _, c := range opened {
				c.close()
			}
		}
	}()
	for _, planned := range p.Channels {
		if planned.Unchanged {
			all = append(all, before.channelByID(planned.ID))
			continue
		}
		c, err := e.open(ctx, p, planned)
		all = append(all, c)
		opened = append(opened, c)
		if err != nil {
			return fmt.Errorf("channel %s: %s", c.Name, c.Redactor.String(err.Error()))
		}
	}
	after := newSnapshot(all)
	var queues []*queue.Queue
	for _, q := range after.Queues {
		queues = append(queues, q.Queue)
	}
	targets, err := queue.FindTargets(queues)
	if err != nil {
		return err
	}

	e.haltsMu.Lock()
	defer e.haltsMu.Unlock()
	if err := setPauseGates(ctx, e.db, opened); err != nil {
		return fmt.Errorf("cannot read which channels are stopped: %s", repository.Cause(err))
	}
	err = p.Save(ctx)
	if errors.Is(err, repository.ErrStale) {
		return err
	}
	if err != nil {
		return fmt.Errorf("cannot store the channels' names: %s", repository.Cause(err))
	}

	// Nothing can fail from here on.
	for i, planned := range p.Channels {
		if planned.Assessed {
			all[i].setRisks(p.RisksOf(planned.ID))
		}
	}
	for _, q := range queues {
		q.SetTargets(targets[q])
	}
	for _, q := range queues {
		if old := before.Queues[q.ID]; old != nil && old.Queue != q {
			old.ReplaceWith(q)
		}
	}
	after.findDispatchable()
	e.current.Store(after)
	e.announceDispatchable()
	return nil
}

// warnOfStranded logs the warnings of a reload, for files that have changed while the node was down.
func (e *Engine) warnOfStranded(ctx context.Context) {
	ctx = repository.AsWork(ctx)
	p, err := plan.Unchanged(ctx, e.db, e.options.Node, e.Snapshot().ForPlan())
	if err != nil {
		return // the queues report an outage of the database
	}
	stranded, _ := p.Stranded(ctx)
	for _, s := range stranded {
		e.options.Log.Warn(s.String(), "event", "messages.stranded")
	}
}
