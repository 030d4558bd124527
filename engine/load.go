package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// load loads the files of a node that starts. A channel whose edit has risks is loaded stopped.
func (e *Engine) load(ctx context.Context, files []*config.Channel) error {
	ctx = repository.AsWork(ctx)
	for {
		p, err := e.newPlan(ctx, files)
		if err != nil {
			return err
		}
		if err := e.newAssessment(p).all(ctx, false); err != nil {
			return err
		}
		warnings := slices.DeleteFunc(p.risks(), func(h hazard) bool { return !h.reloadOnly })
		p.hazards = slices.DeleteFunc(p.hazards, func(h hazard) bool { return h.reloadOnly })
		err = e.apply(ctx, p)
		if errors.Is(err, repository.ErrStale) {
			continue
		} else if err != nil {
			return err
		}
		for _, text := range textsOf(warnings) {
			e.options.Log.Warn(text, "event", "channel.ids_forgotten")
		}
		return nil
	}
}

// apply opens the plan's new and changed channels, stores the plan, and makes it the
// node's loadout. It starts and stops nothing. After an error nothing has changed.
// The error is [repository.ErrStale] if the plan must be made again.
func (e *Engine) apply(ctx context.Context, p *plan) (err error) {
	before, after := e.loaded(), &loadout{queues: map[repository.QueueID]*Queue{}}
	var fresh []*channel
	defer func() {
		if err != nil {
			for _, c := range fresh {
				c.close()
			}
		}
	}()
	for _, planned := range p.channels {
		c := planned.old
		if !planned.unchanged {
			c, err = e.open(ctx, p, planned)
			fresh = append(fresh, c)
			if err != nil {
				return fmt.Errorf("channel %s: %s", c.Name, c.Redactor.String(err.Error()))
			}
		}
		after.channels = append(after.channels, c)
		for _, q := range c.queues {
			after.queues[q.queue.ID] = q
		}
	}
	links, err := after.links()
	if err != nil {
		return err
	}
	e.readingHalts.Lock()
	defer e.readingHalts.Unlock()
	if err := e.setValves(ctx, fresh); err != nil {
		return fmt.Errorf("cannot read which channels are stopped: %s", repository.Cause(err))
	}
	if err := e.save(ctx, p); errors.Is(err, repository.ErrStale) {
		return err
	} else if err != nil {
		return fmt.Errorf("cannot store the channels' names: %s", repository.Cause(err))
	}

	for i, planned := range p.channels {
		if planned.assessed {
			after.channels[i].setRisks(p.risksOf(planned.id))
		}
	}
	for id, q := range after.queues {
		q.queue.Link(links[id])
	}
	for id, q := range after.queues {
		if old := before.queues[id]; old != nil && old != q {
			old.queue.Bequeath(q.queue)
		}
	}
	after.findReady()
	e.loadout.Store(after)
	e.announceReady()
	return nil
}

// queueID returns the id of a channel's queue, and reserves one if the queue is new.
func (e *Engine) queueID(ctx context.Context, p *plan, channel, device string) (repository.QueueID, error) {
	if q := p.stored.Queue(channel, device); q != nil {
		return q.ID, nil
	}
	id, err := e.db.ReserveQueueID(ctx)
	p.added = append(p.added, repository.StoredQueue{ID: id, ChannelID: channel, DeviceID: device})
	return id, err
}

func (l *loadout) channelByID(id string) *channel {
	for _, c := range l.channels {
		if c.id == id {
			return c
		}
	}
	return nil
}
