package web

import (
	"context"
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/engine"
)

const strandedPath = "/stranded"

func (s *Server) strandedRoutes() []route {
	return []route{
		page(strandedPath, viewer, s.showStranded),
		get(apiRoot+strandedPath, viewer, "Lists the messages whose queue or resume device is gone.", s.getStranded),
	}
}

type strandedJSON struct {
	Channel string `json:"channel"`
	Queue   string `json:"queue"`
	Device  string `json:"device"`
	Waiting int64  `json:"waiting"`
	Errored int64  `json:"errored"`
	Settled int64  `json:"settled"`
	// CanContinue says that the errors can continue at the next device.
	CanContinue bool     `json:"can_continue"`
	Nodes       []string `json:"nodes"`
	Advice      string   `json:"advice"`
}

func strandedToJSON(s engine.Stranded) strandedJSON {
	return strandedJSON{s.Channel, s.Queue, s.Device, s.Waiting, s.Errored, s.Settled, s.Continues != "", append([]string{}, s.Nodes...), sentence(s.String())}
}

type strandedListJSON struct {
	Stranded []strandedJSON `json:"stranded"`
}

func (s *Server) getStranded(r *http.Request) (strandedListJSON, error) {
	all, err := s.engine.Stranded(r.Context())
	return strandedListJSON{each(all, strandedToJSON)}, err
}

func (s *Server) showStranded(w http.ResponseWriter, r *http.Request) error {
	all, err := s.engine.Stranded(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "stranded", all)
}

// leftBehind reports whether a channel that is not loaded still has messages.
func (s *Server) leftBehind(ctx context.Context, channel string) bool {
	gone, _ := s.engine.GoneQueues(ctx) // without them, the channel is just not found
	return slices.ContainsFunc(gone, func(q engine.Stranded) bool { return q.Channel == channel })
}
