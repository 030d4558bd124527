package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) browseRoutes() []route {
	return []route{
		page(queuePattern, viewer, s.showQueue),
		get(apiQueue+"/messages", viewer, "Lists a page of a queue's messages, without bodies.", ofQueue(s, getMessages)).
			with(filterParameters("order", "limit", "cursor")...),
		get(apiQueue+"/messages/count", viewer, "Counts the messages that a filter picks, for two seconds at most.", ofQueue(s, getTotal)).
			with(filterParameters()...),
	}
}

type pageJSON struct {
	Messages   []summaryJSON `json:"messages"`
	NextCursor string        `json:"next_cursor"`
	PrevCursor string        `json:"prev_cursor"`
	Examined   int           `json:"examined"`
	Reached    time.Time     `json:"reached,omitzero"`
	Unsearched int64         `json:"unsearched,omitempty"`
}

func getMessages(r *http.Request, q *engine.Queue) (pageJSON, error) {
	listing, err := parseListing(r.URL.Query())
	if err != nil {
		return pageJSON{}, err
	}
	page, err := q.Messages(r.Context(), listing)
	return pageJSON{each(page.Messages, summaryToJSON), page.NextCursor, page.PrevCursor, page.Examined, page.Reached.UTC(), page.Unsearched}, err
}

type totalJSON struct {
	Count      int64 `json:"count"`
	AtLeast    bool  `json:"at_least"`
	Unsearched int64 `json:"unsearched,omitempty"`
}

func getTotal(r *http.Request, q *engine.Queue) (totalJSON, error) {
	filter, err := parseFilter(r.URL.Query())
	if err != nil {
		return totalJSON{}, err
	}
	total, err := q.Count(r.Context(), filter)
	return totalJSON(total), err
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
