package alert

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
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository/monitor"
)

const (
	// noticeTimeout limits one delivery attempt. After claimTimeout, another node may assume that the attempt was lost.
	noticeTimeout = 10 * time.Second
	claimTimeout  = 3 * noticeTimeout
	// giveUpAfter is how long a notice is retried.
	giveUpAfter = 24 * time.Hour
)

// A destination is one destination of one queue, or one of the server's defaults if queue is 0.
type destination struct {
	queue record.QueueID
	name  string
}

// A notifier delivers notices, one at a time to each destination. Every node has one.
type notifier struct {
	environment
	woken    chan struct{}
	defaults []string

	mu sync.Mutex
	// webhooks keeps a URL after a reload has removed it, for the notice that clears its alerts.
	webhooks map[destination]config.Destination
	busy     map[config.Destination]bool
}

func newNotifier(env environment) *notifier {
	nf := &notifier{
		environment: env,
		woken:       make(chan struct{}, 1),
		webhooks:    map[destination]config.Destination{},
		busy:        map[config.Destination]bool{},
	}
	nf.defaults = nf.register(0, env.options.Notify)
	return nf
}

// register records a queue's destinations, and returns the names under which their notices are stored. A webhook
// is named by its format and position, not by its URL, so a corrected URL gets the notices that are waiting.
func (nf *notifier) register(id record.QueueID, destinations []config.Destination) (names []string) {
	if len(destinations) == 0 {
		return nf.defaults
	}
	nf.mu.Lock()
	defer nf.mu.Unlock()
	counts := map[string]int{}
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
		counts[name]++
		if d.URL() != "" {
			if counts[name] > 1 {
				name = fmt.Sprint(name, " ", counts[name])
			}
			nf.webhooks[destination{id, name}] = d
		}
		names = append(names, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// reserve returns a notice's destination, unless this node doesn't know it or is busy with it.
func (nf *notifier) reserve(n telemetry.Notice) (to config.Destination, ok bool) {
	nf.mu.Lock()
	defer nf.mu.Unlock()
	kind, address, _ := strings.Cut(n.Destination, " ")
	switch kind {
	case "email":
		to.Email = address
	case "queue":
		to.Queue = address
	case "default":
		to = nf.webhooks[destination{0, n.Destination}]
	default:
		to = nf.webhooks[destination{n.QueueID, n.Destination}]
	}
	if to == (config.Destination{}) || nf.busy[to] {
		return to, false
	}
	nf.busy[to] = true
	return to, true
}

func (nf *notifier) release(to config.Destination) {
	nf.mu.Lock()
	defer nf.mu.Unlock()
	delete(nf.busy, to)
}

func (nf *notifier) wake() {
	wake.Signal(nf.woken)
}

// run delivers the notices that are due until ctx ends, and then waits for the deliveries in progress.
func (nf *notifier) run(ctx, workCtx context.Context) {
	var deliveries sync.WaitGroup
	defer deliveries.Wait()
	for {
		notices, err := monitor.NextNotices(ctx, nf.db)
		for _, n := range notices {
			if !n.Due {
				continue
			}
			if time.Since(n.CreatedAt) > giveUpAfter {
				err = errors.Join(err, nf.giveUp(ctx, n))
				continue
			}
			to, reserved := nf.reserve(n)
			if !reserved {
				continue
			}
			deliveries.Go(func() {
				err := nf.deliver(ctx, workCtx, to, n)
				nf.release(to)
				if err != nil {
					nf.database.Report(err)
					return
				}
				nf.wake()
			})
		}
		wait := nf.options.Every
		if err != nil {
			nf.database.Report(err)
		} else if len(notices) == 0 {
			wait *= idleChecks
		}
		select {
		case <-ctx.Done():
			return
		case <-nf.woken:
		case <-time.After(wait):
		}
	}
}

func (nf *notifier) logOf(n telemetry.Notice) *slog.Logger {
	return nf.log.With("channel", n.Channel, "device", n.Queue, "destination", n.Destination)
}

func (nf *notifier) giveUp(ctx context.Context, n telemetry.Notice) error {
	dropped, err := monitor.DeleteNotice(ctx, nf.db, n)
	if dropped {
		nf.logOf(n).Error("an alert's notice was given up after a day", "event", "notice.dropped", "cause", n.Failure)
	}
	return err
}

// deliver makes one attempt to send a notice, unless another node has claimed it. A failed send is recorded with
// the notice. The returned error is only ever the database's.
func (nf *notifier) deliver(ctx, workCtx context.Context, to config.Destination, n telemetry.Notice) error {
	claimed, cancel := context.WithTimeout(workCtx, claimTimeout)
	defer cancel()
	mine, err := monitor.ClaimNotice(claimed, nf.db, n, claimTimeout)
	if !mine {
		return err
	}
	if err := nf.send(claimed, to, n.Content); err != nil {
		failure := err.Error()
		if channel, err := nf.snapshot().Channel(n.Channel); err == nil {
			failure = channel.Redactor.String(failure)
		}
		if n.Failure == "" {
			nf.logOf(n).Warn("an alert's notice cannot be delivered, and will be tried again", "event", "notice.failed", "cause", failure)
		}
		retry := backoff.Policy{Initial: nf.options.Every, Max: 150 * nf.options.Every}
		return monitor.PostponeNotice(claimed, nf.db, n, failure, retry.Wait(n.Attempts+1))
	}
	if n.Failure != "" {
		nf.logOf(n).Info("an alert's notice was delivered after failures", "event", "notice.delivered", "attempts", n.Attempts+1)
	}
	// Keep trying to record the delivery, since another node would otherwise repeat it.
	for {
		_, err := monitor.DeleteNotice(claimed, nf.db, n)
		if err == nil || claimed.Err() != nil {
			return err
		}
		if !backoff.Sleep(ctx, nf.options.Every) {
			return err
		}
	}
}

func (nf *notifier) send(ctx context.Context, to config.Destination, content string) error {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	var n Notice
	if err := json.Unmarshal([]byte(content), &n); err != nil {
		return err
	}
	switch {
	case to.Email != "":
		return Mail(ctx, nf.smtp, to.Email, n)
	case to.Queue != "":
		m := devices.NewMessage([]byte(content))
		m.SourceID = n.ID
		m.Key = n.Channel + "/" + n.Queue + "/" + n.Name
		return nf.operator.SendNotice(ctx, to.Queue, m)
	}
	transport, err := httpcall.NewTransport(httpcall.TLS{})
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	return Post(ctx, transport, to, n)
}
