package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// noticeSource is the source of the notices in a queue. No device can have this name.
	noticeSource = "(alert)"
	// noticeTimeout bounds one try, and noticeClaim is when another node may take the try for lost.
	noticeTimeout = 10 * time.Second
	noticeClaim   = 3 * noticeTimeout
	// noticeLife is how long a notice is tried.
	noticeLife = 24 * time.Hour
)

// StuckNotices lists the destinations whose next notice has failed, or has found no node to try it.
func (e *Engine) StuckNotices(ctx context.Context) ([]repository.Notice, error) {
	notices, err := e.db.Notices(ctx)
	for i, n := range notices {
		if n.Failure == "" && n.Due && time.Since(n.CreatedAt) > time.Minute {
			notices[i].Failure = "no node has tried it; its destination is busy, or is no longer in a channel file"
		} else if n.Failure != "" && veiled(ctx) {
			notices[i].Failure = hidden
		}
	}
	slices.SortFunc(notices, func(a, b repository.Notice) int { return int(a.ID - b.ID) })
	return slices.DeleteFunc(notices, func(n repository.Notice) bool { return n.Failure == "" }), unavailable(err)
}

// A mailbox is one destination of one queue, or of the server for the queue 0.
type mailbox struct {
	queue repository.QueueID
	name  string
}

// A courier delivers notices, one at a time to each destination. Every node has one.
type courier struct {
	*Engine
	every    time.Duration
	woken    chan struct{}
	defaults []string

	mu sync.Mutex
	// webhooks keeps a URL after a reload has removed it, for the notice that clears its alerts.
	webhooks map[mailbox]config.Destination
	busy     map[config.Destination]bool
}

func newCourier(e *Engine, every time.Duration) *courier {
	c := &courier{Engine: e, every: every, woken: make(chan struct{}, 1), webhooks: map[mailbox]config.Destination{}, busy: map[config.Destination]bool{}}
	c.defaults = c.learn(0, e.options.Alerts.Notify)
	return c
}

// learn notes a queue's destinations, and returns the names under which their notices are stored.
// A webhook goes by its place among those of its format, so a corrected URL gets the notices that wait.
func (c *courier) learn(id repository.QueueID, destinations []config.Destination) (names []string) {
	if len(destinations) == 0 {
		return c.defaults
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	places := map[string]int{}
	for _, d := range destinations {
		name := "webhook"
		switch {
		case d.Email != "":
			name = "email " + d.Email
		case d.Queue != "":
			name = "queue " + d.Queue
		case d.Slack != "":
			name = "slack"
		}
		if id == 0 && d.URL() != "" {
			name = "default " + name
		}
		if places[name]++; d.URL() != "" {
			if places[name] > 1 {
				name = fmt.Sprint(name, " ", places[name])
			}
			c.webhooks[mailbox{id, name}] = d
		}
		names = append(names, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// reserve returns a notice's destination, unless this node doesn't know it or is busy with it.
func (c *courier) reserve(n repository.Notice) (to config.Destination, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch kind, address, _ := strings.Cut(n.Destination, " "); kind {
	case "email":
		to.Email = address
	case "queue":
		to.Queue = address
	case "default":
		to = c.webhooks[mailbox{0, n.Destination}]
	default:
		to = c.webhooks[mailbox{n.QueueID, n.Destination}]
	}
	if to == (config.Destination{}) || c.busy[to] {
		return to, false
	}
	c.busy[to] = true
	return to, true
}

func (c *courier) release(to config.Destination) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.busy, to)
}

func (c *courier) wake() {
	wake.Nudge(c.woken)
}

func (c *courier) run(ctx, work context.Context) {
	var tries sync.WaitGroup
	defer tries.Wait()
	for {
		notices, err := c.db.NextNotices(ctx)
		for _, n := range notices {
			if !n.Due {
				continue
			}
			if time.Since(n.CreatedAt) > noticeLife {
				err = errors.Join(err, c.giveUp(ctx, n))
			} else if to, ok := c.reserve(n); ok {
				tries.Go(func() {
					err := c.try(ctx, work, to, n)
					if c.release(to); err != nil {
						c.trouble(err)
					} else {
						c.wake()
					}
				})
			}
		}
		wait := c.every
		if err != nil {
			c.trouble(err)
		} else if len(notices) == 0 {
			wait *= restingChecks
		}
		select {
		case <-ctx.Done():
			return
		case <-c.woken:
		case <-time.After(wait):
		}
	}
}

func (c *courier) logOf(n repository.Notice) *slog.Logger {
	return c.options.Log.With("channel", n.Channel, "device", n.Queue, "destination", n.Destination)
}

func (c *courier) giveUp(ctx context.Context, n repository.Notice) error {
	dropped, err := c.db.DropNotice(ctx, n)
	if dropped {
		c.logOf(n).Error("an alert's notice was given up after a day", "event", "notice.dropped", "cause", n.Failure)
	}
	return err
}

// try sends a notice once, unless another node is first. Its errors are the database's.
func (c *courier) try(ctx, work context.Context, to config.Destination, n repository.Notice) error {
	claimed, cancel := context.WithTimeout(work, noticeClaim)
	defer cancel()
	if mine, err := c.db.ClaimNotice(claimed, n, noticeClaim); !mine {
		return err
	}
	if err := c.send(claimed, to, n.Content); err != nil {
		failure := err.Error()
		if channel := c.loaded().channel(n.Channel); channel != nil {
			failure = channel.Redactor.String(failure)
		}
		if n.Failure == "" {
			c.logOf(n).Warn("an alert's notice cannot be delivered, and will be tried again", "event", "notice.failed", "cause", failure)
		}
		return c.db.PutOffNotice(claimed, n, failure, backoff.Policy{Initial: c.every, Max: 150 * c.every}.Wait(n.Attempts+1))
	}
	if n.Failure != "" {
		c.logOf(n).Info("an alert's notice was delivered after failures", "event", "notice.delivered", "attempts", n.Attempts+1)
	}
	for { // until the delivery is recorded, another node would repeat it
		if _, err := c.db.DropNotice(claimed, n); err == nil || claimed.Err() != nil || !backoff.Sleep(ctx, c.every) {
			return err
		}
	}
}

func (c *courier) send(ctx context.Context, to config.Destination, content string) error {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	var n alert.Notice
	if err := json.Unmarshal([]byte(content), &n); err != nil {
		return err
	}
	switch {
	case to.Email != "":
		return c.options.Alerts.SMTP.Send(ctx, to.Email, n)
	case to.Queue != "":
		q, err := c.queueOnceAt(to.Queue)
		if err != nil {
			return err
		}
		m := devices.NewMessage([]byte(content))
		m.SourceID, m.Key = n.ID, n.Channel+"/"+n.Queue+"/"+n.Name
		_, _, err = q.enqueue(ctx, queue.Sender{Source: noticeSource}, m)
		return err
	}
	transport, err := httpcall.NewTransport(httpcall.TLS{})
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	return alert.Post(ctx, transport, to, n)
}
