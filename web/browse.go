package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// queueServer serves a queue's list, pauses and settings.
type queueServer struct{ *Server }

func (s queueServer) browseRoutes() []route.Route {
	return []route.Route{
		route.Page(queuePattern, auth.Viewer, s.showQueue),
		route.Get(apiQueue+"/messages", auth.Viewer,
			"Lists a page of a queue's messages, without bodies: 50 by default, with order newest or oldest. "+
				"A search stops after 2 seconds, so follow next_cursor until it is empty. examined and reached say how far the search got.",
			ofQueue(s.Server, getMessages)).
			WithQuery(filterParameters("order", "limit", "cursor")...),
		route.Get(apiQueue+"/messages/count", auth.Viewer,
			"Counts the messages that match a filter, for at most 2 seconds. at_least marks a lower bound.", ofQueue(s.Server, getTotal)).
			WithQuery(filterParameters()...),
		route.Get(apiQueue+"/files", auth.Viewer,
			"Lists the newest files that were split into a queue, with the states of their parts. The filter split=ID selects one file's parts.",
			ofQueue(s.Server, getFiles)).
			WithQuery("limit"),
	}
}

func getMessages(r *http.Request, q *operate.Queue) (apitype.Page, error) {
	listing, err := parseListing(r.URL.Query())
	if err != nil {
		return apitype.Page{}, err
	}
	page, err := q.Messages(r.Context(), listing)
	return apitype.Page{
		Messages:   route.Map(page.Messages, summaryToJSON),
		NextCursor: page.NextCursor,
		PrevCursor: page.PrevCursor,
		Examined:   page.Examined,
		Reached:    page.Reached.UTC(),
		Unsearched: page.Unsearched,
	}, err
}

type totalJSON struct {
	Count      int64 `json:"count"`
	AtLeast    bool  `json:"at_least"`
	Unsearched int64 `json:"unsearched,omitempty"`
}

func getTotal(r *http.Request, q *operate.Queue) (totalJSON, error) {
	filter, err := parseFilter(r.URL.Query())
	if err != nil {
		return totalJSON{}, err
	}
	total, err := q.Count(r.Context(), filter)
	return totalJSON(total), err
}

func parseListing(query url.Values) (l inspect.Listing, err error) {
	if l.Filter, err = parseFilter(query); err != nil {
		return l, err
	}
	if l.OldestFirst, err = parseOrder(query.Get("order")); err != nil {
		return l, err
	}
	l.Cursor = query.Get("cursor")
	l.Limit, err = route.ParseLimit(query.Get("limit"))
	return l, err
}

func parseOrder(order string) (oldestFirst bool, err error) {
	switch order {
	case "", "newest", "desc":
		return false, nil
	case "oldest", "asc":
		return true, nil
	}
	return false, problem.Invalid("the order is newest or oldest, not %.64q", order)
}
