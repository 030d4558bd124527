package web

import (
	"context"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

const strandedPath = "/stranded"

func (s channelServer) strandedRoutes() []route.Route {
	return []route.Route{
		route.Page(strandedPath, auth.Viewer, s.showStranded),
		route.Get(route.APIRoot+strandedPath, auth.Viewer,
			"Counts the messages whose queue or resume device is in no channel file. device is empty if the whole queue was removed. "+
				"can_continue says whether they can be requeued with from set to next. "+
				"count is the total of the waiting and errored messages, except in queues that other nodes run.",
			s.getStranded),
	}
}

type strandedJSON struct {
	Channel string `json:"channel"`
	Queue   string `json:"queue"`
	Device  string `json:"device"`
	Waiting int64  `json:"waiting"`
	Errored int64  `json:"errored"`
	Settled int64  `json:"settled"`
	Shelved int64  `json:"shelved"`
	// CanContinue says that the errors can continue at the next device.
	CanContinue bool     `json:"can_continue"`
	Nodes       []string `json:"nodes"`
	Advice      string   `json:"advice"`
}

func strandedToJSON(s plan.Stranded) strandedJSON {
	return strandedJSON{
		Channel:     s.Channel,
		Queue:       s.Queue,
		Device:      s.Device,
		Waiting:     s.Waiting,
		Errored:     s.Errored,
		Settled:     s.Settled,
		Shelved:     s.Shelved,
		CanContinue: s.Continues != "",
		Nodes:       append([]string{}, s.Nodes...),
		Advice:      humanize.Sentence(s.String()),
	}
}

type strandedListJSON struct {
	Stranded []strandedJSON `json:"stranded"`
	Count    int64          `json:"count"`
}

func (s channelServer) getStranded(r *http.Request) (strandedListJSON, error) {
	all, err := s.as(r.Context()).Stranded(r.Context())
	return strandedListJSON{route.Map(all, strandedToJSON), plan.CountStranded(all)}, err
}

type strandedPage struct {
	All   []plan.Stranded
	Count int64
}

func (s channelServer) showStranded(w http.ResponseWriter, r *http.Request) error {
	all, err := s.as(r.Context()).Stranded(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "stranded", strandedPage{all, plan.CountStranded(all)})
}

// hasOrphanedQueues reports whether a channel that is not loaded still has messages.
func (s channelServer) hasOrphanedQueues(ctx context.Context, channel string) bool {
	orphaned, _ := s.as(ctx).OrphanedQueues(ctx) // without them, the channel is just not found
	return slices.ContainsFunc(orphaned, func(q plan.Stranded) bool { return q.Channel == channel })
}
