package web

import (
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/web/problem"
)

// A filterNote is what a page says beside its filter form. See templates/filter-note.html.
type filterNote struct {
	// Problem is why the filter was refused, or empty.
	Problem string
	// Since and Until are the period as it was understood.
	Since, Until time.Time
	// FixedPeriod is the page's address with those exact times. It is empty if the address has them already.
	FixedPeriod string
}

// formQuery returns a request's query without the blank inputs that a filter form sends.
func formQuery(r *http.Request) url.Values {
	query := r.URL.Query()
	maps.DeleteFunc(query, func(_ string, values []string) bool { return pasted.Trim(values[0]) == "" })
	return query
}

// periodNote describes the period that the parameters since and until of a page's query gave.
func periodNote(path string, query url.Values, since, until time.Time) filterNote {
	note := filterNote{Since: since, Until: until}
	// Times that mean something else in a year depend on the present.
	laterSince, laterUntil, _ := parseTimeRangeAt(query, time.Now().AddDate(1, 0, 1))
	if laterSince.Equal(since) && laterUntil.Equal(until) {
		return note
	}
	fixed := without(query, "since", "until")
	setPeriod(fixed, since, until)
	note.FixedPeriod = (&url.URL{Path: path, RawQuery: fixed.Encode()}).String()
	return note
}

// refusedFilter returns the status and the note for a page whose filter caused err. It returns false if err has
// another cause.
func refusedFilter(err error) (status int, note filterNote, ok bool) {
	p, _ := problem.From(err)
	ok = p.Status == http.StatusBadRequest || p.Status == http.StatusForbidden || p.Status == http.StatusNotFound
	return p.Status, filterNote{Problem: p.Detail}, ok
}
