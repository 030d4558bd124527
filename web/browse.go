package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) browseRoutes() []route {
	return []route{
		page(queuePattern, viewer, s.showQueue),
		get(apiQueue+"/messages", viewer, "Lists a page of a queue's messages, without bodies.", ofQueue(s, getMessages)).
			with("state", fieldPrefix+"NAME", "q", "order", "limit", "cursor"),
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

type filterJSON struct {
	State    string            `json:"state"`
	Fields   map[string]string `json:"fields"`
	Contains string            `json:"q"`
}
