package web

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
)

// filterParameters returns the names of the query parameters that [parseFilter] reads, followed by more.
func filterParameters(more ...string) []string {
	return append([]string{"state", "since", "until", "key", fieldPrefix + "NAME", "device", "reason", "cause", "split", "q"}, more...)
}

// parseFilter reads a filter from a query or a form, and ignores other parameters.
func parseFilter(query url.Values) (_ record.Filter, err error) {
	f := apitype.Filter{
		State: query.Get("state"), Key: query.Get("key"), Fields: map[string]string{},
		Device: query.Get("device"), Reason: query.Get("reason"), Cause: query.Get("cause"), Contains: query.Get("q"),
		Split: query.Get("split"),
	}
	for parameter := range query {
		if name, ok := strings.CutPrefix(parameter, fieldPrefix); ok {
			f.Fields[name] = query.Get(parameter)
		}
	}
	f.Since, f.Until, err = parseTimeRange(query)
	return filterFromJSON(f), err
}

// filterQuery is the inverse of [parseFilter]. Its times are absolute, so it picks the same messages later.
func filterQuery(f record.Filter) url.Values {
	query := url.Values{
		"state": {string(f.State)}, "key": {f.Key}, "device": {f.Device}, "reason": {f.Reason}, "cause": {f.Cause}, "q": {string(f.Contains)},
		"split": {f.Split},
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	setPeriod(query, f.Since, f.Until)
	for name, value := range f.Fields {
		query.Set(fieldPrefix+name, value)
	}
	return query
}

// setPeriod is the inverse of [parseTimeRange].
func setPeriod(query url.Values, since, until time.Time) {
	for name, t := range map[string]time.Time{"since": since, "until": until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
}

// parseTimeRange reads the parameters since and until, as [units.ParseTimeRange] does.
func parseTimeRange(query url.Values) (since, until time.Time, err error) {
	return parseTimeRangeAt(query, time.Now())
}

func parseTimeRangeAt(query url.Values, now time.Time) (since, until time.Time, err error) {
	since, until, err = units.ParseTimeRange(query.Get("since"), query.Get("until"), now)
	if err != nil {
		return since, until, problem.Invalid("%v", err)
	}
	if !until.IsZero() && !since.Before(until) {
		return since, until, problem.Invalid(`"since" must be earlier than "until", but they are %s and %s`,
			humanize.Exact(since), humanize.Exact(until))
	}
	return since, until, nil
}

// parseTime reads a time or an age such as 2h. A time without a zone is in UTC.
func parseTime(name, text string) (time.Time, error) {
	t, err := units.ParseTime(name, text)
	if err != nil {
		return t, problem.Invalid("%v", err)
	}
	return t, nil
}

func filterFromJSON(f apitype.Filter) record.Filter {
	filter := record.Filter{
		State:  record.State(f.State),
		Since:  f.Since,
		Until:  f.Until,
		Key:    f.Key,
		Fields: f.Fields,
		Device: f.Device,
		Reason: f.Reason,
		Cause:  f.Cause,
		Split:  f.Split,
	}
	if f.Contains != "" {
		filter.Contains = []byte(f.Contains)
	}
	return filter
}

func filterToJSON(f record.Filter) apitype.Filter {
	return apitype.Filter{
		State: string(f.State), Since: f.Since, Until: f.Until, Key: f.Key, Fields: f.Fields,
		Device: f.Device, Reason: f.Reason, Cause: f.Cause, Split: f.Split, Contains: string(f.Contains),
	}
}

// fieldPrefix starts the name of a query parameter that filters by a declared field.
const fieldPrefix = "field."

// checkQuery refuses unknown and repeated parameters. If a misspelt filter were ignored, it would select every
// message.
func checkQuery(raw string, known []string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return problem.Invalid("the query string cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		listed := name
		if strings.HasPrefix(name, fieldPrefix) {
			listed = fieldPrefix + "NAME"
		}
		if !slices.Contains(known, listed) {
			return problem.Invalid("there is no query parameter %.64q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(query[name]) > 1 && name != idParameter {
			return problem.Invalid("the query parameter %.64q is given more than once", name)
		}
	}
	return nil
}
