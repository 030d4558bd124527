// Package timer has the source that makes a message at each tick of a schedule.
package timer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxSleep limits one sleep, because the wall clock can jump during it.
const maxSleep = 10 * time.Second

// Config holds the settings of a timer.
type Config struct {
	Cron    string           `yaml:"cron" required:"true" doc:"When it ticks: five cron fields, a word such as @daily, or '@every 90s', which ticks at multiples of the duration since 1970. A new or changed schedule begins when the timer starts."`
	Zone    string           `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
	Body    devices.Template `yaml:"body" doc:"The message's body, in which .time is the tick's time. By default it is an object with that one key. The time is RFC 3339 in zone, and is also the metadata timer_time."`
	CatchUp *time.Duration   `yaml:"catch_up" doc:"How late a missed tick may fire, also one from before a new timer's start; 0s skips them. It must be shorter than the server's --remember-ids. By default the latest 1,000 within --remember-ids fire."`
}

func (c Config) catchUp() time.Duration {
	if c.CatchUp == nil {
		return 0
	}
	return *c.CatchUp
}

// Validate implements [devices.Validator].
func (c Config) Validate() (problems []devices.Problem) {
	refuse := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	ticks, err := schedule.Parse(c.Cron, "")
	if err != nil {
		refuse("cron", err.Error())
	}
	if _, err := schedule.LoadZone(c.Zone); err != nil {
		refuse("zone", err.Error())
	} else if c.Zone != "" && ticks.IsInterval() {
		refuse("zone", `@every counts elapsed time, in no zone: leave zone out, or write five fields, as in "0 */6 * * *"`)
	}
	if _, err := c.message(context.Background(), time.Now().UTC()); err != nil {
		refuse("body", err.Error()+"; a tick has only .time")
	}
	return problems
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return strings.Join(strings.Fields(c.Cron+" "+c.Zone), " ") }

// message returns a tick's message, which is the same on every node.
func (c Config) message(ctx context.Context, tick time.Time) (*devices.Message, error) {
	shown := tick.Format(time.RFC3339)
	m := devices.NewMessage([]byte(`{"time":"` + shown + `"}`))
	m.SourceID = tick.UTC().Format(time.RFC3339)
	m.SetMeta("timer_time", devices.Text(shown))
	if c.Body != nil {
		body, err := c.Body.Render(ctx, m, nil)
		if err != nil {
			return nil, err
		}
		formats.SetText(m, []byte(body))
	}
	return m, nil
}

// Kind returns the timer kind.
func Kind() devices.Kind {
	return devices.SourceKind("timer", "Makes one message at each tick of a schedule, however many nodes run.", Config{}, open)
}

func open(c Config, env devices.Env) (devices.Source, error) {
	if c.catchUp() >= env.Remember {
		return nil, fmt.Errorf("catch_up would fire ticks twice, since the server forgets them after %s: shorten it, or raise --remember-ids",
			units.FormatDuration(env.Remember))
	}
	ticks, err := schedule.Parse(c.Cron, c.Zone)
	if err != nil {
		return nil, err
	}
	zone, err := schedule.LoadZone(c.Zone)
	return &timer{Config: c, env: env, ticks: ticks, zone: zone}, err
}

type timer struct {
	Config
	env   devices.Env
	ticks schedule.Schedule
	zone  *time.Location
	// stored is the value of the state, as it was last loaded or saved.
	stored string
	// reached is the time up to which all ticks have been fired or skipped.
	reached time.Time
}

// IsSingleton implements [devices.Singleton].
func (*timer) IsSingleton() bool { return true }

// Run implements [devices.Source]. It continues where the last owner stopped.
// If that owner fired a tick and did not save it, intake drops the repeat by
// its source id.
func (t *timer) Run(ctx context.Context, emit devices.Emit) error {
	t.env.Health(nil)
	if err := t.resume(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer t.savePause(ctx)
	retry := backoff.Policy{Initial: 200 * time.Millisecond, Max: maxSleep}
	failures := 0
	for ctx.Err() == nil {
		skipped := t.skipOlderThan(t.env.Remember)
		if skipped {
			t.env.Log.Warn("ticks are too late to fire, and are skipped", "until", t.reached)
		}
		tick := t.ticks.Next(t.reached).In(t.zone)
		if wait := time.Until(tick); wait > 0 {
			backoff.Sleep(ctx, min(wait, maxSleep))
			continue
		}
		err := t.fire(ctx, emit, tick)
		if err == nil || devices.IsPermanent(err) {
			t.reached = tick
			failures = 0
			if err := t.save(ctx, t.state()); err != nil && ctx.Err() == nil {
				return err
			}
		} else if ctx.Err() == nil {
			failures++
			t.env.Health(err)
			backoff.Sleep(ctx, retry.Wait(failures))
		}
	}
	return nil
}

// skipOlderThan skips the ticks that are older than age, and reports whether
// there were any.
func (t *timer) skipOlderThan(age time.Duration) bool {
	horizon := time.Now().Round(0).Add(-age)
	if t.ticks.Next(t.reached).After(horizon) {
		return false
	}
	t.reached = horizon
	return true
}

func (t *timer) fire(ctx context.Context, emit devices.Emit, tick time.Time) error {
	m, err := t.message(ctx, tick)
	if err != nil {
		if devices.IsPermanent(err) {
			t.env.Health(fmt.Errorf("the tick of %s is skipped: body: %w", tick.Format(time.RFC3339), err))
		}
		return err
	}
	verdicts := emit(ctx, m)
	if err := verdicts[0].Err; err != nil {
		return err
	}
	t.env.Health(nil)
	return nil
}
