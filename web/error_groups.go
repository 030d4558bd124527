package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

type errorsPage struct {
	queueHead
	inspect.ErrorGroups
	Cursor string
}

func (s actionServer) showErrors(w http.ResponseWriter, r *http.Request) error {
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
func (p errorsPage) List(g inspect.ErrorGroup) string {
	return p.Path() + "?" + filterQuery(g.Filter()).Encode()
}

func getErrors(r *http.Request, q *operate.Queue) (apitype.ErrorGroups, error) {
	all, err := q.ErrorGroups(r.Context(), r.URL.Query().Get("cursor"))
	groups := route.Map(all.Groups, func(g inspect.ErrorGroup) apitype.ErrorGroup {
		return apitype.ErrorGroup{
			Device:       g.Device,
			Cause:        g.Cause,
			Count:        g.Count,
			FirstAt:      g.First.UTC(),
			LastAt:       g.Last.UTC(),
			SampleID:     formatID(g.Sample),
			SampleReason: g.Reason,
			Filter:       filterToJSON(g.Filter()),
		}
	})
	return apitype.ErrorGroups{Groups: groups, Examined: all.Examined, Unlisted: all.Unlisted, NextCursor: all.NextCursor}, err
}
