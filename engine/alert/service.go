package alert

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

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// Options are a server's settings for alerts. E-mail goes through [engine.Options.SMTP].
type Options struct {
	// Notify is where the notices of a queue go if it names no destination.
	Notify []config.Destination
	// ConsoleURL, unless empty, gives each notice a link to its queue's page.
	ConsoleURL string
	// Every is the time between two checks. The default is 2 seconds.
	Every time.Duration
}

// idleChecks is how many intervals a node without alerts waits between two checks. It is also the number of
// checks for which no node must have a queue loaded, before its alerts are cleared as removed.
const idleChecks = 15

// A watch is a queue that has alerts.
type watch struct {
	*engine.Queue
	rules        []Rule
	destinations []string
	// watchesDevices says that a rule asks for the health of the queue's devices.
	watchesDevices bool
}

// environment is what the service and its notifier share.
type environment struct {
	options  Options
	smtp     devices.SMTP
	node     string
	log      *slog.Logger
	db       *repository.DB
	database *health.Database
	snapshot func() *engine.Snapshot
	// operator has no role, so nothing that it reads has content.
	operator *operate.Operator
}

// A Service checks the alerts of the queues that this node owns.
type Service struct {
	environment
	notifier *notifier
	// seen is the snapshot from which watches and survey were made.
	seen    *engine.Snapshot
	watches map[record.QueueID]*watch
	survey  monitor.Survey
	// lastWaiting has the messages that waited for a partner at the last check, for each queue that this node owned then.
	lastWaiting map[record.QueueID][]int64
	// missed counts the checks in a row at which an alert's queue was run by no node.
	missed map[telemetry.AlertKey]int
}

// NewService returns the service that checks an engine's alerts.
func NewService(e *engine.Engine, db *repository.DB, operator *operate.Operator, options Options) *Service {
	options.Every = cmp.Or(options.Every, 2*time.Second)
	env := environment{
		options: options, smtp: e.Options().SMTP, node: e.Options().Node, log: e.Options().Log,
		db: db, database: e.Database(), snapshot: e.Snapshot, operator: operator,
	}
	return &Service{environment: env, notifier: newNotifier(env)}
}

// Run checks alerts and delivers notices until ctx ends. workCtx bounds the deliveries that are then under way.
func (s *Service) Run(ctx, workCtx context.Context) {
	var delivering sync.WaitGroup
	defer delivering.Wait()
	delivering.Go(func() { s.notifier.run(ctx, workCtx) })
	for n := 0; ; n++ {
		loaded := s.snapshot()
		if loaded != s.seen {
			s.load(loaded)
			n = 0
		}
		if len(s.watches)+len(s.missed) > 0 || n%idleChecks == 0 {
			if err := s.check(ctx); err != nil {
				s.database.Report(err)
			}
		}
		if !backoff.Sleep(ctx, s.options.Every) {
			return
		}
	}
}

func (s *Service) load(loaded *engine.Snapshot) {
	s.seen = loaded
	s.watches = map[record.QueueID]*watch{}
	s.survey = monitor.Survey{Rates: map[telemetry.AlertKey]time.Duration{}}
	for id, q := range loaded.Queues {
		w := &watch{Queue: q, destinations: s.notifier.register(id, q.Settings.Notify)}
		for _, settings := range q.Settings.EffectiveAlerts() {
			rule, err := NewRule(settings)
			if err != nil {
				q.Channel.Log.Error("an alert cannot be checked", "device", q.Name, "alert", settings.EffectiveName(), "error", err)
				continue
			}
			w.rules = append(w.rules, rule)
			s.watches[id] = w
			switch {
			case rule.When.IsInactivity():
				s.survey.Inactivity = append(s.survey.Inactivity, id)
			case rule.When == config.ErrorRate:
				s.survey.Rates[telemetry.AlertKey{QueueID: id, Name: rule.EffectiveName()}] = rule.RatePeriod()
			case rule.When == config.UnhealthyDevice:
				w.watchesDevices = true
			}
		}
	}
	s.survey.Queues = slices.Collect(maps.Keys(s.watches))
}

func (s *Service) check(ctx context.Context) error {
	readings, err := monitor.SurveyAlerts(ctx, s.db, s.survey)
	if err != nil {
		return err
	}
	faults, err := s.deviceFaults(ctx, readings)
	if err != nil {
		return err
	}
	changes, notices := s.decide(readings, faults)
	if len(changes) == 0 {
		return nil
	}
	// A stop must not come between the commit and its events.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), engine.InterruptTimeout)
	defer cancel()
	changed, err := monitor.ChangeAlerts(saving, s.db, changes)
	for key, n := range notices {
		if changed[key] {
			s.logNotice(ctx, n)
		}
	}
	return err
}

// decide returns the alerts whose state the readings change, and the notices of those that open or clear.
func (s *Service) decide(
	r *monitor.Readings, faults map[record.QueueID][]string,
) (changes []monitor.AlertChange, notices map[telemetry.AlertKey]*Notice) {
	notices = map[telemetry.AlertKey]*Notice{}
	change := func(was, next telemetry.Alert, n *Notice, removed bool) {
		c := monitor.AlertChange{Alert: next, Gone: removed}
		if n != nil {
			if base := s.options.ConsoleURL; base != "" {
				n.Link = strings.TrimRight(base, "/") + "/channels/" + n.Channel + "/queues/" + n.Queue
			}
			content, _ := json.Marshal(n) // strings and times always encode
			c.Notice = string(content)
			c.To = slices.Concat(was.Notified, next.Notified)
			notices[next.AlertKey] = n
		}
		changes = append(changes, c)
	}
	stored := make(map[telemetry.AlertKey]telemetry.Alert, len(r.Alerts))
	for _, a := range r.Alerts {
		stored[a.AlertKey] = a
	}
	for id, w := range s.watches {
		vitals := r.Queues[id]
		for _, rule := range w.rules {
			key := telemetry.AlertKey{QueueID: id, Name: rule.EffectiveName()}
			was := stored[key]
			delete(stored, key)
			if vitals == nil {
				continue
			}
			was.AlertKey = key
			was.Channel = w.Channel.Name
			was.Queue = w.Name
			reading := Reading{Now: r.Now, QueueReadings: *vitals, Rate: r.Rates[key], Faults: faults[id]}
			next, n := rule.Step(was, reading, w.destinations)
			if !reflect.DeepEqual(was, next) {
				change(was, next, n, false)
			}
		}
	}
	missed := map[telemetry.AlertKey]int{}
	for key, was := range stored {
		missed[key] = s.missed[key] + 1
		if s.seen.Queues[key.QueueID] != nil || missed[key] > idleChecks {
			next, n := Clear(was, r.Now, Removed)
			change(was, next, n, true)
		}
	}
	s.missed = missed
	return changes, notices
}

func (s *Service) logNotice(ctx context.Context, n *Notice) {
	level := slog.LevelWarn
	text := "the alert " + n.Name + " opened"
	detail := slog.String("summary", n.Summary)
	if n.Event == Cleared {
		level = slog.LevelInfo
		text = "the alert " + n.Name + " cleared"
		detail = slog.String("ending", string(n.Reason))
	}
	s.log.Log(ctx, level, text, "event", n.Event, "channel", n.Channel, "device", n.Queue, "alert_id", n.AlertID, detail)
	s.notifier.wake()
}
