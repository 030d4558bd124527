package web

import (
	"maps"
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

type queuePage struct {
	queueHead
	Listing engine.Listing
	engine.Page
	// Query is what picks this view, without empty values.
	Query url.Values
}

func (s *Server) showQueue(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "")
	if err != nil {
		return err
	}
	page := queuePage{queueHead: head, Query: r.URL.Query()}
	// The filter form sends its blank inputs too.
	maps.DeleteFunc(page.Query, func(name string, values []string) bool { return values[0] == "" || name == jobParameter })
	if page.Listing, err = parseListing(page.Query); err != nil {
		return err
	}
	if page.Page, err = q.Messages(r.Context(), page.Listing); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "queue", page)
}

// With returns the address of this view's first page, with one parameter
// changed, or removed if value is empty.
func (p queuePage) With(name, value string) string {
	query := maps.Clone(p.Query)
	query.Del("cursor")
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	return (&url.URL{Path: p.Path(), RawQuery: query.Encode()}).String()
}

// Unfiltered returns the address of the whole tab.
func (p queuePage) Unfiltered() string {
	p.Query = url.Values{}
	return p.With("state", string(p.Listing.State))
}

func (p queuePage) Filtered() bool { return p.Listing.Narrows() }

func (p queuePage) Total() (total int64) {
	for _, state := range repository.States() {
		total += p.Queue.Counts.Of(state)
	}
	return total
}
