package web

import (
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// filterParameters returns the names of the query parameters that [parseFilter] reads, and then more.
func filterParameters(more ...string) []string {
	return append([]string{"state", "since", "until", "key", fieldPrefix + "NAME", "device", "reason", "cause", "q"}, more...)
}

// parseFilter reads a filter from a query or a form, and ignores whatever else that holds.
func parseFilter(query url.Values) (_ repository.Filter, err error) {
	f := filterJSON{
		State: query.Get("state"), Key: query.Get("key"), Fields: map[string]string{},
		Device: query.Get("device"), Reason: query.Get("reason"), Cause: query.Get("cause"), Contains: query.Get("q"),
	}
	for parameter := range query {
		if name, ok := strings.CutPrefix(parameter, fieldPrefix); ok {
			f.Fields[name] = query.Get(parameter)
		}
	}
	if f.Since, err = parseMoment("since", query.Get("since")); err == nil {
		f.Until, err = parseMoment("until", query.Get("until"))
	}
	return f.filter(), err
}

// filterQuery is the inverse of [parseFilter]. Its times are absolute, so it picks the same messages later.
func filterQuery(f repository.Filter) url.Values {
	query := url.Values{
		"state": {string(f.State)}, "key": {f.Key}, "device": {f.Device}, "reason": {f.Reason}, "cause": {f.Cause}, "q": {string(f.Contains)},
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	for name, value := range f.Fields {
		query.Set(fieldPrefix+name, value)
	}
	return query
}

// parseMoment reads a time, which is in UTC unless it says otherwise, or how long ago that was.
func parseMoment(name, text string) (time.Time, error) {
	t, err := units.ParseMoment(name, text)
	if err != nil {
		return t, invalid("%v", err)
	}
	return t, nil
}

type filterJSON struct {
	State    string            `json:"state,omitempty"`
	Since    time.Time         `json:"since,omitzero"`
	Until    time.Time         `json:"until,omitzero"`
	Key      string            `json:"key,omitempty"`
	Fields   map[string]string `json:"fields,omitempty"`
	Device   string            `json:"device,omitempty"`
	Reason   string            `json:"reason,omitempty"`
	Cause    string            `json:"cause,omitempty"`
	Contains string            `json:"q,omitempty"`
}

func (f filterJSON) filter() repository.Filter {
	filter := repository.Filter{
		State: repository.State(f.State), Since: f.Since, Until: f.Until, Key: f.Key, Fields: f.Fields, Device: f.Device, Reason: f.Reason, Cause: f.Cause,
	}
	if f.Contains != "" {
		filter.Contains = []byte(f.Contains)
	}
	return filter
}

func filterToJSON(f repository.Filter) filterJSON {
	return filterJSON{
		State: string(f.State), Since: f.Since, Until: f.Until, Key: f.Key, Fields: f.Fields,
		Device: f.Device, Reason: f.Reason, Cause: f.Cause, Contains: string(f.Contains),
	}
}
