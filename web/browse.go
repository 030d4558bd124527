package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) browseRoutes() []route {
	return []route{
		page(queuePattern, viewer, s.showQueue),
		get(apiQueue+"/messages", viewer, "Lists a page of a queue's messages, without bodies.", ofQueue(s, getMessages)).
			with(filterParameters("order", "limit", "cursor")...),
	}
}

type pageJSON struct {
	Messages   []summaryJSON `json:"messages"`
	NextCursor string        `json:"next_cursor"`
	Examined   int           `json:"examined"`
}

func getMessages(r *http.Request, q *engine.Queue) (pageJSON, error) {
	listing, err := parseListing(r.URL.Query())
	if err != nil {
		return pageJSON{}, err
	}
	page, err := q.Messages(r.Context(), listing)
	return pageJSON{each(page.Messages, summaryToJSON), page.NextCursor, page.Examined}, err
}

func parseListing(query url.Values) (l engine.Listing, err error) {
	if l.Filter, err = parseFilter(query); err != nil {
		return l, err
	}
	switch order := query.Get("order"); order {
	case "", "newest", "desc":
	case "oldest", "asc":
		l.OldestFirst = true
	default:
		return l, invalid("the order is newest or oldest, not %.64q", order)
	}
	l.Cursor = query.Get("cursor")
	l.Limit, err = parseLimit(query.Get("limit"))
	return l, err
}
