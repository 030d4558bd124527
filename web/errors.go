package web

import (
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine"
)

type errorsPage struct {
	queueHead
	engine.ErrorGroups
	Cursor string
}

func (s *Server) showErrors(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "errors")
	if err != nil {
		return err
	}
	page := errorsPage{queueHead: head, Cursor: r.URL.Query().Get("cursor")}
	if page.ErrorGroups, err = q.ErrorGroups(r.Context(), page.Cursor); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "errors", page)
}

// List returns the address of a group's messages.
func (p errorsPage) List(g engine.ErrorGroup) string {
	return p.Path() + "?" + filterQuery(g.Filter()).Encode()
}

type errorGroupJSON struct {
	Device       string     `json:"device"`
	Cause        string     `json:"cause,omitempty"`
	Count        int64      `json:"count"`
	FirstAt      time.Time  `json:"first_at"`
	LastAt       time.Time  `json:"last_at"`
	SampleID     string     `json:"sample_id"`
	SampleReason string     `json:"sample_reason,omitempty"`
	Filter       filterJSON `json:"filter"`
}

type errorGroupsJSON struct {
	Groups     []errorGroupJSON `json:"groups"`
	Examined   int64            `json:"examined"`
	Unlisted   int64            `json:"unlisted"`
	NextCursor string           `json:"next_cursor"`
}

func getErrors(r *http.Request, q *engine.Queue) (errorGroupsJSON, error) {
	all, err := q.ErrorGroups(r.Context(), r.URL.Query().Get("cursor"))
	groups := each(all.Groups, func(g engine.ErrorGroup) errorGroupJSON {
		return errorGroupJSON{g.Device, g.Cause, g.Count, g.First.UTC(), g.Last.UTC(), formatID(g.Sample), g.Reason, filterToJSON(g.Filter())}
	})
	return errorGroupsJSON{groups, all.Examined, all.Unlisted, all.NextCursor}, err
}
