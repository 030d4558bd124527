package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) overviewRoutes() []route {
	return []route{
		page("/", viewer, s.showOverview),
		get(apiRoot+"/channels", viewer, "Lists the channels, with their devices and queues.", s.getChannels),
		get(apiQueue, viewer, "Gives a queue's counts, and why it waits.", ofQueue(s, getQueue)),
		get(apiRoot+"/openapi.json", viewer, "Gives this document.", s.getOpenAPI),
	}
}

type channelListJSON struct {
	Channels []channelJSON `json:"channels"`
}

func (s *Server) getChannels(r *http.Request) (channelListJSON, error) {
	channels, err := s.engine.Channels(r.Context())
	return channelListJSON{each(channels, channelToJSON)}, err
}

func getQueue(r *http.Request, q *engine.Queue) (*queueJSON, error) {
	status, err := q.Status(r.Context())
	if err != nil {
		return nil, err
	}
	return queueToJSON(status), nil
}
