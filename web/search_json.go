package web

import (
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

const searchDescription = "Finds the newest messages whose trace id, source id or declared field is q, ignoring letter case and " +
	"surrounding spaces. matched is field, source_id, trace_id or id. A hit on id is only Sluice's own number for a message, and comes last. " +
	"partial_matches are other, unfinished messages with q inside a field. If there is no hit but on id, " +
	"prefix_matches have a value that starts with q, and searched lists the queues and their fields."

type foundJSON struct {
	Messages []apitype.Hit `json:"messages"`
	// PrefixMatches and Searched are set only if no field, source id or trace id matched.
	PrefixMatches  []apitype.Hit   `json:"prefix_matches,omitempty"`
	PartialMatches []apitype.Hit   `json:"partial_matches,omitempty"`
	Searched       []searchedQueue `json:"searched,omitempty"`
}

func hitToJSON(h record.Hit) apitype.Hit {
	return apitype.Hit{Summary: summaryToJSON(h.Summary), Matched: h.Matched, MatchedField: h.Field}
}

func (s messageServer) getSearch(r *http.Request) (foundJSON, error) {
	query := r.URL.Query()
	limit, err := route.ParseLimit(query.Get("limit"))
	if err != nil {
		return foundJSON{}, err
	}
	found, err := s.as(r.Context()).Search(r.Context(), query.Get("q"), limit)
	if err != nil {
		return foundJSON{}, err
	}
	hits := found.Hits
	hasRoom := limit == 0 || len(hits) < limit
	if hasRoom {
		n, err := s.as(r.Context()).Numbered(r.Context(), query.Get("q"))
		if err != nil {
			return foundJSON{}, err
		}
		if n != nil && !slices.ContainsFunc(hits, func(h record.Hit) bool { return h.ID == n.ID }) {
			hits = append(hits, *n)
		}
	}
	out := foundJSON{
		Messages:       route.Map(hits, hitToJSON),
		PrefixMatches:  route.Map(found.Prefixed, hitToJSON),
		PartialMatches: route.Map(found.Containing, hitToJSON),
	}
	if len(found.Hits) == 0 {
		out.Searched, err = s.searched(r)
	}
	return out, err
}
