package poll_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/internal/poll"
)

// runFor runs a source on a fake clock, and returns the times of day of its steps. A step that is not due has a plus sign.
func runFor(t *testing.T, env devices.Env, schedule poll.Schedule, length time.Duration, step func(n int) (poll.Result, error)) string {
	t.Helper()
	times, err := schedule.Times(time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	var steps []string
	err = poll.NewProgress[int]("test", env.State).Run(ctx, poll.NewLoop(env, times), func(_ context.Context, due bool) (poll.Result, error) {
		text := time.Now().UTC().Format("15:04")
		if !due {
			text += "+"
		}
		steps = append(steps, text)
		return step(len(steps))
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(steps, " ")
}

func findNothing(int) (poll.Result, error) { return poll.Result{}, nil }

func TestWhenStepsRun(t *testing.T) {
	first := func(result poll.Result, err error) func(int) (poll.Result, error) {
		return func(n int) (poll.Result, error) {
			if n > 1 {
				return poll.Result{}, nil
			}
			return result, err
		}
	}
	hourly := poll.Schedule{Every: new(time.Hour)}
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for want, c := range map[string]struct {
		schedule poll.Schedule
		step     func(int) (poll.Result, error)
	}{
		"00:00 01:00 02:00":        {hourly, findNothing},
		"00:00 00:00+ 01:00 02:00": {hourly, first(poll.Result{More: true}, nil)},
		"00:00 00:00 01:00 02:00":  {hourly, first(poll.Result{}, errors.New("down"))},
		"00:00 01:45":              {hourly, first(poll.Result{RetryAt: start.Add(105 * time.Minute)}, errors.New("busy"))},
		"00:15 00:20+ 01:15 02:15": {poll.Schedule{Cron: "15 * * * *"}, first(poll.Result{More: true, Delay: 5 * time.Minute}, nil)},
		"01:00":                    {poll.Schedule{Cron: "0 2 * * *", Zone: "Europe/Berlin"}, findNothing},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := runFor(t, devicetest.Env(t), c.schedule, 150*time.Minute, c.step); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestMissedCronTimesAreMadeUpForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := devicetest.Env(t)
		hourly := poll.Schedule{Cron: "@hourly"}
		for _, run := range []struct {
			stopped time.Duration
			want    string
		}{{0, ""}, {time.Hour, "01:20"}, {0, ""}, {190 * time.Minute, "05:10"}} {
			time.Sleep(run.stopped)
			if got := runFor(t, env, hourly, 20*time.Minute-time.Nanosecond, findNothing); got != run.want {
				t.Errorf("after a stop of %s: got %q, want %q", run.stopped, got, run.want)
			}
			time.Sleep(time.Nanosecond)
		}
	})
}

func TestStepsThatLeadBackToAFailureDoNotShortenTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := runFor(t, devicetest.Env(t), poll.Schedule{}, time.Hour, func(n int) (poll.Result, error) {
			if n%2 == 1 {
				return poll.Result{More: true}, nil
			}
			return poll.Result{}, errors.New("refused")
		})
		if n := len(strings.Fields(steps)); n > 200 {
			t.Errorf("there were %d steps in an hour", n)
		}
	})
}
