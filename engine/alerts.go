package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// AlertOptions are a server's settings for alerts.
type AlertOptions struct {
	// Notify is where the notices of a queue go if it names no destination.
	Notify []config.Destination
	SMTP   alert.SMTP
	// ConsoleURL, unless empty, gives each notice a link to its queue's page.
	ConsoleURL string
	// Every is the time between two checks: 2 seconds.
	Every time.Duration
}

// restingChecks is how many checks a node without alerts leaves out, and for
// how many a queue must be run by no node before its alerts count as removed.
const restingChecks = 15

// OpenAlerts lists the alerts that are open on any node, the newest first. It reads one small table.
func (e *Engine) OpenAlerts(ctx context.Context) ([]repository.Alert, error) {
	alerts, err := e.db.OpenAlerts(ctx)
	return alerts, unavailable(err)
}

// A watch is a queue that has alerts.
type watch struct {
	*Queue
	rules        []alert.Rule
	destinations []string
	// devices are those whose health a rule asks for.
	devices []*device
}

// An alerter checks the alerts of the queues that this node owns.
type alerter struct {
	*Engine
	courier *courier
	// watches and survey are made from the loadout seen.
	seen    *loadout
	watches map[repository.QueueID]*watch
	survey  repository.Survey
	// reported says that the database may hold faults of this node.
	reported bool
	// lastFailures has what the last check found, for each queue that this node owned then.
	lastFailures map[repository.QueueID][]PartnerFailure
	// missed counts the checks in a row at which an alert's queue was run by no node.
	missed map[repository.AlertKey]int
}

// watchAlerts checks alerts and delivers notices until ctx ends. work bounds the deliveries that are then under way.
func (e *Engine) watchAlerts(ctx, work context.Context) {
	every := cmp.Or(e.options.Alerts.Every, 2*time.Second)
	a := &alerter{Engine: e, courier: newCourier(e, every)}
	var delivering sync.WaitGroup
	defer delivering.Wait()
	delivering.Go(func() { a.courier.run(ctx, work) })
	for n := 0; ; n++ {
		loaded := e.loaded()
		if loaded != a.seen {
			a.load(loaded)
			n = 0
		}
		if len(a.watches)+len(a.missed) > 0 || n%restingChecks == 0 {
			if err := a.check(ctx); err != nil {
				e.trouble(err)
			}
		}
		if !backoff.Sleep(ctx, every) {
			return
		}
	}
}

func (a *alerter) load(loaded *loadout) {
	a.seen, a.watches = loaded, map[repository.QueueID]*watch{}
	a.survey = repository.Survey{Rates: map[repository.AlertKey]time.Duration{}}
	for id, q := range loaded.queues {
		w := &watch{Queue: q, destinations: a.courier.learn(id, q.queue.Settings.Notify)}
		for _, settings := range q.queue.Settings.AlertsInForce() {
			rule, err := alert.NewRule(settings)
			if err != nil {
				q.channel.log.Error("an alert cannot be checked", "device", q.Name, "alert", settings.Title(), "error", err)
				continue
			}
			switch w.rules, a.watches[id] = append(w.rules, rule), w; {
			case rule.When.IsSilence():
				a.survey.Silent = append(a.survey.Silent, id)
			case rule.When == config.ErrorRate:
				a.survey.Rates[repository.AlertKey{QueueID: id, Name: rule.Title()}] = rule.Span()
			case rule.When == config.UnhealthyDevice:
				w.devices = q.ownDevices()
			}
		}
	}
	a.survey.Queues = slices.Collect(maps.Keys(a.watches))
}

// faults lists the watched devices that are unhealthy on this node. Unless it
// owns the queue, those that run only on the owner are left out: only a probe speaks for them here.
func (w *watch) faults(owner bool) (faults []repository.DeviceFault) {
	for _, d := range w.devices {
		if d.health.fault.Load() != nil && (owner || w.runsEverywhere(d)) {
			faults = append(faults, repository.DeviceFault{QueueID: w.queue.ID, Device: d.Name, Node: w.engine.options.Node})
		}
	}
	return faults
}

func (a *alerter) check(ctx context.Context) error {
	survey := a.survey
	for _, w := range a.watches {
		survey.Faults = append(survey.Faults, w.faults(false)...)
	}
	if survey.Faults == nil && a.reported {
		survey.Faults = []repository.DeviceFault{}
	}
	a.reported = survey.Faults != nil
	readings, err := a.db.SurveyAlerts(ctx, survey)
	if err != nil {
		return err
	}
	a.reported = len(survey.Faults) > 0
	partners, err := a.failingPartners(ctx, readings)
	if err != nil {
		return err
	}
	changes, notices := a.decide(readings, partners)
	if len(changes) == 0 {
		return nil
	}
	// A stop must not come between the commit and its events.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCall)
	defer cancel()
	changed, err := a.db.ChangeAlerts(saving, changes)
	for key, n := range notices {
		if changed[key] {
			a.announce(ctx, n)
		}
	}
	return err
}

// decide returns the alerts whose state the readings change, and the notices of those that open or clear.
func (a *alerter) decide(r *repository.Readings, partners map[repository.QueueID]map[string]string) (changes []repository.AlertChange, notices map[repository.AlertKey]*alert.Notice) {
	notices = map[repository.AlertKey]*alert.Notice{}
	change := func(was, next repository.Alert, n *alert.Notice, gone bool) {
		c := repository.AlertChange{Alert: next, Gone: gone}
		if n != nil {
			if base := a.options.Alerts.ConsoleURL; base != "" {
				n.Link = strings.TrimRight(base, "/") + "/channels/" + n.Channel + "/queues/" + n.Queue
			}
			content, _ := json.Marshal(n) // it has only text and times
			c.Notice, c.To, notices[next.AlertKey] = string(content), slices.Concat(was.Told, next.Told), n
		}
		changes = append(changes, c)
	}
	stored := make(map[repository.AlertKey]repository.Alert, len(r.Alerts))
	for _, s := range r.Alerts {
		stored[s.AlertKey] = s
	}
	for id, w := range a.watches {
		vitals := r.Vitals[id]
		if vitals != nil {
			vitals.Faults = append(vitals.Faults, w.faults(true)...)
		}
		for _, rule := range w.rules {
			key := repository.AlertKey{QueueID: id, Name: rule.Title()}
			was := stored[key]
			if delete(stored, key); vitals == nil {
				continue
			}
			was.AlertKey, was.Channel, was.Queue = key, w.Channel, w.Name
			reading := alert.Reading{Now: r.Now, Vitals: *vitals, Rate: r.Rates[key], Partners: partners[id]}
			if next, n := rule.Step(was, reading, w.destinations); !reflect.DeepEqual(was, next) {
				change(was, next, n, false)
			}
		}
	}
	missed := map[repository.AlertKey]int{}
	for key, was := range stored {
		if missed[key] = a.missed[key] + 1; a.seen.queues[key.QueueID] != nil || missed[key] > restingChecks {
			next, n := alert.Clear(was, r.Now, alert.Removed)
			change(was, next, n, true)
		}
	}
	a.missed = missed
	return changes, notices
}

func (a *alerter) announce(ctx context.Context, n *alert.Notice) {
	level, text, detail := slog.LevelWarn, "the alert "+n.Name+" opened", slog.String("summary", n.Summary)
	if n.Event == alert.Cleared {
		level, text, detail = slog.LevelInfo, "the alert "+n.Name+" cleared", slog.String("ending", string(n.Reason))
	}
	a.options.Log.Log(ctx, level, text, "event", n.Event, "channel", n.Channel, "device", n.Queue, "alert_id", n.AlertID, detail)
	a.courier.wake()
}
