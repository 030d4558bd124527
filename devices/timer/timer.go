// Package timer is the source that makes a message at each tick of a schedule.
package timer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
)

// glance is the longest sleep, since the wall clock can jump during one.
const glance = 10 * time.Second

// Config is the settings of a timer.
type Config struct {
	Cron    string           `yaml:"cron" required:"true" doc:"When it ticks: five cron fields, a word such as @daily, or @every and a duration."`
	Zone    string           `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
	Body    devices.Template `yaml:"body" doc:"The message's body, in which .time is the tick's time. By default it is an object with that one key."`
	CatchUp *time.Duration   `yaml:"catch_up" doc:"How late a missed tick may fire; 0s skips them. By default the latest 1,000 fire, back to the server's --remember-ids."`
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
		m.SetBody([]byte(body))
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
	now := time.Now().Round(0)
	return &timer{Config: c, env: env, ticks: ticks, zone: zone, opened: now, reached: now.Add(-c.catchUp())}, err
}

type timer struct {
	Config
	env    devices.Env
	ticks  schedule.Schedule
	zone   *time.Location
	opened time.Time
	// reached is the time up to which this node has nothing left to fire.
	reached time.Time
}

// IsSingleton implements [devices.Singleton].
func (*timer) IsSingleton() bool { return true }

// Run goes on where the last owner stopped. If that one fired a tick and did
// not get to save it, intake drops the repeat by its source id.
func (t *timer) Run(ctx context.Context, emit devices.Emit) error {
	t.env.Health(nil)
	if err := t.resume(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer t.notePause(ctx)
	for failures := 0; ctx.Err() == nil; {
		if t.forget(t.env.Remember) {
			t.env.Log.Warn("ticks are too late to fire, and are skipped", "until", t.reached)
		}
		tick := t.ticks.Next(t.reached).In(t.zone)
		if wait := time.Until(tick); wait > 0 {
			backoff.Sleep(ctx, min(wait, glance))
			continue
		}
		err := t.fire(ctx, emit, tick)
		if err == nil || devices.IsPermanent(err) {
			t.reached, failures = tick, 0
			_ = t.save(ctx) // it fails only when ctx ends
		} else if ctx.Err() == nil {
			failures++
			t.env.Health(err)
			backoff.Sleep(ctx, backoff.Policy{Initial: 200 * time.Millisecond, Max: glance}.Wait(failures))
		}
	}
	return nil
}

// forget gives up the ticks that are older than age, and reports whether there were any.
func (t *timer) forget(age time.Duration) bool {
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
	if err = emit(ctx, m)[0].Err; err == nil {
		t.env.Health(nil)
	}
	return err
}
