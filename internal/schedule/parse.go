package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // so that zones work on a machine that has none installed

	"github.com/robfig/cron/v3"

	"github.com/sluice-engine/sluice/internal/units"
)

// Parse reads five cron fields, a descriptor such as @daily, or @every and a
// whole number of seconds. The zone is as for [LoadZone]. An error says what
// to write instead, and quotes no part of the expression, which may contain a secret.
func Parse(expression, zone string) (Schedule, error) {
	location, err := LoadZone(zone)
	if err != nil {
		return Schedule{}, err
	}
	words := strings.Fields(expression)
	if len(words) > 0 && words[0] == "@every" {
		return parseInterval(strings.Join(words[1:], " "))
	}
	if words, err = fiveFields(words); err != nil {
		return Schedule{}, err
	}
	for i, f := range fields() {
		if err := f.check(words[i]); err != nil {
			return Schedule{}, err
		}
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + strings.Join(words, " "))
	if err != nil {
		return Schedule{}, err
	}
	hour := words[1]
	everyHour := hour == "*" || hour == "?" || hour == "*/1"
	s := Schedule{clock: parsed.(*cron.SpecSchedule), zone: location, everyHour: everyHour}
	if s.nextWallTime(time.Unix(0, 0).UTC()).IsZero() {
		return Schedule{}, errors.New("it never fires, since none of its months has such a day; write a day that the month has")
	}
	return s, nil
}

// LoadZone returns the time zone of an IANA name, or UTC for "".
func LoadZone(name string) (*time.Location, error) {
	const advice = "write a name such as Europe/Berlin or UTC"
	if strings.EqualFold(name, "Local") || name == "localtime" {
		return nil, fmt.Errorf("the zone %q can differ from one machine to the next; %s", name, advice)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q; %s", name, advice)
	}
	return location, nil
}

func parseInterval(text string) (Schedule, error) {
	interval, err := units.ParseDuration(text)
	if err != nil || interval < time.Second || interval%time.Second != 0 {
		return Schedule{}, errors.New("@every takes whole seconds, at least 1s; write one such as @every 5s or @every 1h30m")
	}
	return Schedule{interval: interval}, nil
}

// descriptors are the short names of common expressions.
var descriptors = map[string]string{
	"@hourly":   "0 * * * *",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@weekly":   "0 0 * * 0",
	"@monthly":  "0 0 1 * *",
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
}

// fiveFields expands a descriptor to its five fields, and rejects any other number of fields.
func fiveFields(words []string) ([]string, error) {
	text := strings.Join(words, " ")
	upper := strings.ToUpper(text)
	switch {
	case strings.HasPrefix(upper, "TZ="), strings.HasPrefix(upper, "CRON_TZ="):
		return nil, errors.New("the expression cannot contain a time zone; leave it out, and in a window write it as zone: Europe/Berlin")
	case strings.HasPrefix(text, "@"):
		expanded, known := descriptors[text]
		if !known {
			return nil, errors.New("unknown descriptor; write @hourly, @daily, @weekly, @monthly or @yearly")
		}
		return strings.Fields(expanded), nil
	case len(words) != 5:
		return nil, fmt.Errorf(`expected 5 fields, but found %d; write minute, hour, day of month, month and day of week, as in "0 9 * * MON-FRI"`, len(words))
	}
	return words, nil
}
