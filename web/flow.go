package web

import (
	"cmp"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/chart"
	"github.com/sluice-engine/sluice/web/route"
)

type flowJSON struct {
	Nodes []flowNodeJSON `json:"nodes"`
	Edges []flowEdgeJSON `json:"edges"`
}

type flowNodeJSON struct {
	ID           string         `json:"id"`
	Channel      string         `json:"channel"`
	Name         string         `json:"name"`
	Type         string         `json:"type"`
	Role         devices.Role   `json:"role"`
	Healthy      bool           `json:"healthy"`
	ReceivedRate *float64       `json:"received_rate,omitempty"`
	SettledRate  *float64       `json:"settled_rate,omitempty"`
	Queue        *apitype.Queue `json:"queue,omitempty"`
}

type flowEdgeJSON struct {
	From string           `json:"from"`
	To   string           `json:"to"`
	Kind inspect.EdgeKind `json:"kind"`
	Rate *float64         `json:"rate,omitempty"`
}

func (s overviewServer) getFlow(r *http.Request) (flowJSON, error) {
	flow, err := s.as(r.Context()).Flow(r.Context())
	return flowJSON{
		route.Map(flow.Nodes, func(n inspect.FlowNode) flowNodeJSON {
			out := flowNodeJSON{ID: n.ID(), Channel: n.Channel, Name: n.Name, Type: n.Type, Role: cmp.Or(n.Role, "queue"), Healthy: n.Fault == nil}
			if n.Queue != nil {
				out.ReceivedRate = &n.Received
				out.SettledRate = &n.Settled
				out.Queue = queueToJSON(n.Queue)
			}
			return out
		}),
		route.Map(flow.Edges, func(e inspect.FlowEdge) flowEdgeJSON {
			out := flowEdgeJSON{From: e.From, To: e.To, Kind: e.Kind}
			if e.Kind != inspect.Delivery {
				out.Rate = &e.Rate
			}
			return out
		}),
	}, err
}

func (s overviewServer) showFlow(w http.ResponseWriter, r *http.Request) error {
	flow, err := s.as(r.Context()).Flow(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "flow", newFlowPage(flow))
}

type flowPage struct {
	Maps []*chart.FlowMap
	// NotRunning are the channels with any other verdict than running, the most serious first.
	NotRunning []inspect.ChannelStatus
}

func newFlowPage(flow inspect.Flow) flowPage {
	page := flowPage{Maps: chart.LayOutFlow(flow)}
	for _, c := range flow.Channels {
		if c.Verdict() != inspect.VerdictRunning {
			page.NotRunning = append(page.NotRunning, c)
		}
	}
	inspect.Rank(page.NotRunning)
	return page
}
