package poll

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
)

const minEvery = 10 * time.Millisecond

// A Schedule holds the settings that say when a source polls.
type Schedule struct {
	Every *time.Duration `yaml:"every" doc:"The wait between two polls. The source also polls when it starts. The default is 1s for a database, and 1m for an API."`
	Cron  string         `yaml:"cron" doc:"When to poll, in place of every: five cron fields, or a word such as @hourly. A time that was missed is made up for once."`
	Zone  string         `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
}

// Problems checks the settings.
func (s Schedule) Problems() []devices.Problem {
	problems := slices.Concat(
		devices.Require(s.Every == nil || s.Cron == "", "every and cron both say when to poll: keep one of the two", "cron"),
		devices.Require(s.Every == nil || *s.Every >= minEvery, "must be at least "+units.FormatDuration(minEvery), "every"),
		devices.Require(s.Zone == "" || s.Cron != "", "a zone applies only to cron: remove it, or set cron", "zone"),
		ZoneProblems("zone", s.Zone),
	)
	if s.Cron == "" {
		return problems
	}
	if _, err := schedule.Parse(s.Cron, ""); err != nil {
		problems = append(problems, devices.Require(false, err.Error(), "cron")...)
	}
	return problems
}

// ZoneProblems checks the name of a time zone, which may be empty. key is its setting.
func ZoneProblems(key, name string) []devices.Problem {
	if _, err := schedule.LoadZone(name); err != nil {
		return devices.Require(false, err.Error(), key)
	}
	return nil
}

// Times returns the times of the polls. every applies if the settings have neither every nor cron.
func (s Schedule) Times(every time.Duration) (Times, error) {
	if s.Every != nil {
		every = *s.Every
	}
	if s.Cron == "" {
		return Every(every), nil
	}
	cron, err := schedule.Parse(s.Cron, s.Zone)
	return Times{cron: &cron}, err
}

// Times says when polls are due.
type Times struct {
	every time.Duration
	cron  *schedule.Schedule
}

// Every returns the times of a source that waits for a fixed time between polls.
func Every(wait time.Duration) Times { return Times{every: wait} }

// next returns when a poll is due, if the one before it was at the time last.
func (t Times) next(last time.Time) time.Time {
	if t.cron == nil {
		return last.Add(t.every)
	}
	return t.cron.Next(last)
}

// LongestWait returns the longest wait between the next polls.
func (t Times) LongestWait() (longest time.Duration) {
	at := t.next(time.Now())
	for range 1000 {
		next := t.next(at)
		longest = max(longest, next.Sub(at))
		at = next
	}
	return longest
}
