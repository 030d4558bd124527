package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) overviewRoutes() []route {
	return []route{
		page("/", viewer, s.showOverview),
		get(apiRoot+"/channels", viewer, "Lists the channels, with their devices and queues.", s.getChannels).with("order"),
		get(apiQueue, viewer, "Gives a queue's counts, and why it waits.", ofQueue(s, getQueue)),
		page("/flow", viewer, s.showFlow),
		get(apiRoot+"/flow", viewer, "Gives the map of all channels, with its rates.", s.getFlow),
		page(queuePattern+"/charts", viewer, s.showCharts),
		get(apiRoot+"/series", viewer, "Gives throughput, backlog and latency over time, for all channels.", s.getSeries).with(periodParameter),
		get(apiRoot+channelPattern+"/series", viewer, "Gives a channel's throughput, backlog and latency over time.", s.getSeries).with(periodParameter),
		get(apiQueue+"/series", viewer, "Gives a queue's throughput, backlog and latency over time.", ofQueue(s, getQueueSeries)).with(periodParameter),
		page(queuePattern+"/diagnosis", viewer, s.showDiagnosis),
		get(apiQueue+"/diagnosis", viewer, "Says how a queue and the database under it are doing.", ofQueue(s, getDiagnosis)),
		get(apiRoot+"/openapi.json", viewer, "Gives this document.", s.getOpenAPI),
	}
}

type channelListJSON struct {
	Channels []channelJSON `json:"channels"`
}

func (s *Server) getChannels(r *http.Request) (channelListJSON, error) {
	channels, err := s.engine.Channels(r.Context())
	switch order := r.URL.Query().Get("order"); order {
	case "":
	case "trouble":
		engine.Rank(channels)
	default:
		return channelListJSON{}, invalid("there is no order %.64q; use trouble, or leave it out", order)
	}
	return channelListJSON{each(channels, channelToJSON)}, err
}

func getQueue(r *http.Request, q *engine.Queue) (*queueJSON, error) {
	status, err := q.Status(r.Context())
	if err != nil {
		return nil, err
	}
	return queueToJSON(status), nil
}
