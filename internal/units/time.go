package units

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseTime parses a time, which is in UTC unless it has an offset, or an age, which means that long ago.
// Empty text gives the zero time. name is the setting's name, for the error.
func ParseTime(name, text string) (time.Time, error) {
	now := time.Now()
	m, err := parseMoment(name, text, now)
	return m.latest(now), err
}

// ParseTimeRange parses the two ends of a period, each as [ParseTime] does. The period includes from and excludes to.
// An empty text leaves its end open, as the zero time.
//
// The same date twice is that whole day, and the same time twice is that whole minute, second or millisecond.
// A time without a date takes its date from the other end, if that has one.
func ParseTimeRange(since, until string, now time.Time) (from, to time.Time, err error) {
	start, err := parseMoment("since", since, now)
	if err != nil {
		return from, to, err
	}
	end, err := parseMoment("until", until, now)
	if err != nil {
		return from, to, err
	}

	from = start.latest(now)
	if end.hasDate() && end.at.Before(now) {
		from = start.latest(end.at)
	}
	to = end.at
	if start.precision != 0 {
		to = end.earliest(from)
	}
	if from.Equal(to) {
		to = to.Add(end.precision)
	}
	return from, to, nil
}

// A moment is one parsed end of a period.
type moment struct {
	at time.Time
	// precision is the smallest unit that was written. It is 0 for an age.
	precision time.Duration
	// repeats is a day for a time of day, and a week if it has a weekday. It is 0 for anything else.
	repeats time.Duration
}

func (m moment) hasDate() bool { return m.precision != 0 && m.repeats == 0 }

// latest returns the moment's last occurrence that is not after limit.
func (m moment) latest(limit time.Time) time.Time {
	if m.repeats == 0 {
		return m.at
	}
	at := m.at.Add(limit.Sub(m.at) / m.repeats * m.repeats)
	if at.After(limit) {
		return at.Add(-m.repeats)
	}
	return at
}

// earliest returns the moment's first occurrence that is not before limit.
func (m moment) earliest(limit time.Time) time.Time {
	at := m.latest(limit)
	if at.Before(limit) {
		return at.Add(m.repeats)
	}
	return at
}

func parseMoment(name, text string, now time.Time) (moment, error) {
	plain := strings.ToLower(strings.Join(strings.Fields(text), " "))
	switch plain {
	case "":
		return moment{}, nil
	case "now", "just now":
		return moment{at: now}, nil
	}
	if age, ok := parseAge(plain); ok {
		return moment{at: now.Add(-age).Truncate(time.Second)}, nil
	}
	written := strings.ToUpper(strings.TrimSuffix(plain, " utc"))
	if m, ok := parseWithYear(written); ok {
		return m, nil
	}
	if m, ok := parseWithoutYear(written, now.UTC()); ok {
		return m, nil
	}
	return moment{}, fmt.Errorf(
		"%q is a time such as 14:30 or 2026-03-01 14:30, in UTC unless it has an offset, or an age such as 15 min or 2 d, not %.64q",
		name, strings.TrimSpace(text))
}

// unitWord matches the name of a unit as people write it. The one group that matches has the unit's symbol.
var unitWord = regexp.MustCompile(` ?(?:(ms|us|ns)|(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?|(d)(?:ays?)?) ?`)

// parseAge reads an age such as 2h, 5 min or 3 days ago.
func parseAge(text string) (time.Duration, bool) {
	text = strings.TrimSuffix(text, " ago")
	age, err := ParseDuration(unitWord.ReplaceAllString(text, "$1$2$3$4$5"))
	return age, err == nil
}

// parseWithYear reads a date in the order of ISO 8601, with or without a time and an offset.
func parseWithYear(text string) (moment, bool) {
	if at, err := time.Parse(time.DateOnly, text); err == nil {
		return moment{at: at, precision: day}, true
	}
	text = strings.Replace(text, " ", "T", 1)
	text = strings.Replace(text, " ", "", 1)
	for _, clock := range []string{"15:04", time.TimeOnly} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(time.DateOnly+"T"+clock+zone, text); err == nil {
				return moment{at: at, precision: precisionOf(clock, text)}, true
			}
		}
	}
	return moment{}, false
}

// parseWithoutYear reads a time of day, which may follow a weekday or a day of the year, as in the console's charts.
func parseWithoutYear(text string, now time.Time) (moment, bool) {
	if at, err := time.Parse("Mon 2 Jan 15:04", text); err == nil {
		at = at.AddDate(now.Year(), 0, 0)
		if at.After(now) {
			at = at.AddDate(-1, 0, 0)
		}
		return moment{at: at, precision: time.Minute}, true
	}

	date := now.Truncate(day)
	repeats := day
	for back := range 7 {
		earlier := now.Truncate(day).AddDate(0, 0, -back)
		if rest, ok := strings.CutPrefix(text, strings.ToUpper(earlier.Format("Mon "))); ok {
			text, date, repeats = rest, earlier, 7*day
		}
	}
	m, ok := parseWithYear(date.Format(time.DateOnly) + " " + text)
	m.repeats = repeats
	return m, ok
}

// precisionOf returns the smallest unit of a text whose time has the layout clock.
func precisionOf(clock, text string) time.Duration {
	if clock != time.TimeOnly {
		return time.Minute
	}
	_, fraction, _ := strings.Cut(text, ".")
	digits := len(fraction) - len(strings.TrimLeft(fraction, "0123456789"))
	precision := time.Second
	// PostgreSQL keeps microseconds.
	for range min(digits, 6) {
		precision /= 10
	}
	return precision
}
