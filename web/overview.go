package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// overviewServer serves the overview, the flow map, charts and diagnoses.
type overviewServer struct{ *Server }

func (s overviewServer) overviewRoutes() []route.Route {
	return []route.Route{
		route.Page("/", auth.Viewer, s.showOverview),
		route.Get(route.APIRoot+"/channels", auth.Viewer,
			"Lists the channels, with their devices and queues. order=trouble puts unhealthy devices first, then stuck queues, then "+
				"open errors. A queue is stuck if it is blocked, is full, or has a message queued for over 5 minutes.",
			s.getChannels).
			WithQuery("order"),
		route.Get(apiQueue, auth.Viewer,
			"Gives a queue's counts, and why it waits. blocked_by is the message that blocks it, and failing has the first message "+
				"that waits for each failing partner. held_keys and paused_keys count up to 1,000.",
			ofQueue(s.Server, getQueue)),
		route.Page("/flow", auth.Viewer, s.showFlow),
		route.Get(route.APIRoot+"/flow", auth.Viewer,
			"Gives the graph of all channels, with messages a second over the last 30 seconds. "+
				"An edge's kind is intake, handover, branch or delivery.",
			s.getFlow),
		route.Page(queuePattern+"/charts", auth.Viewer, s.showCharts),
		route.Get(route.APIRoot+"/series", auth.Viewer,
			"Gives throughput, backlog and latency over time, for all channels. "+
				"period is minutes (5 minutes in steps of 2s), hour (30s), day (10m) or week (1h). "+
				"Divide a sample's counts by its seconds for a rate; queued and delayed are peaks.",
			s.getSeries).
			WithQuery(periodParameter),
		route.Get(route.APIRoot+channelPattern+"/series", auth.Viewer, "Gives a channel's throughput, backlog and latency over time.",
			s.getSeries).
			WithQuery(periodParameter),
		route.Get(apiQueue+"/series", auth.Viewer, "Gives a queue's throughput, backlog and latency over time.",
			ofQueue(s.Server, getQueueSeries)).
			WithQuery(periodParameter),
		route.Page(queuePattern+"/diagnosis", auth.Viewer, s.showDiagnosis),
		route.Get(apiQueue+"/diagnosis", auth.Viewer,
			"Gives a queue's owner, estimated size, cache hits and last maintenance, and the state of the tables. "+
				"vacuum_blockers are at least a minute or 10,000 transactions old. Other users' transaction times need pg_read_all_stats.",
			ofQueue(s.Server, getDiagnosis)),
		route.Get(route.APIRoot+"/openapi.json", auth.Viewer, "Gives the OpenAPI document.", s.getOpenAPI),
	}
}

func (s overviewServer) getChannels(r *http.Request) (apitype.ChannelList, error) {
	channels, err := s.as(r.Context()).Channels(r.Context())
	switch order := r.URL.Query().Get("order"); order {
	case "":
	case "trouble":
		inspect.Rank(channels)
	default:
		return apitype.ChannelList{}, problem.Invalid("there is no order %.64q; use trouble, or leave it out", order)
	}
	return apitype.ChannelList{Channels: route.Map(channels, channelToJSON)}, err
}

func getQueue(r *http.Request, q *operate.Queue) (*apitype.Queue, error) {
	status, err := q.Status(r.Context())
	if err != nil {
		return nil, err
	}
	return queueToJSON(status), nil
}
