package web

import (
	"cmp"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
)

type flowJSON struct {
	Nodes []flowNodeJSON `json:"nodes"`
	Edges []flowEdgeJSON `json:"edges"`
}

type flowNodeJSON struct {
	ID           string       `json:"id"`
	Channel      string       `json:"channel"`
	Name         string       `json:"name"`
	Type         string       `json:"type"`
	Role         devices.Role `json:"role"`
	Healthy      bool         `json:"healthy"`
	ReceivedRate *float64     `json:"received_rate,omitempty"`
	SettledRate  *float64     `json:"settled_rate,omitempty"`
	Queue        *queueJSON   `json:"queue,omitempty"`
}

type flowEdgeJSON struct {
	From string          `json:"from"`
	To   string          `json:"to"`
	Kind engine.EdgeKind `json:"kind"`
	Rate *float64        `json:"rate,omitempty"`
}

func (s *Server) getFlow(r *http.Request) (flowJSON, error) {
	flow, err := s.engine.Flow(r.Context())
	return flowJSON{
		each(flow.Nodes, func(n engine.FlowNode) flowNodeJSON {
			out := flowNodeJSON{ID: n.ID(), Channel: n.Channel, Name: n.Name, Type: n.Type, Role: cmp.Or(n.Role, "queue"), Healthy: n.Fault == nil}
			if n.Queue != nil {
				out.ReceivedRate, out.SettledRate, out.Queue = &n.Received, &n.Settled, queueToJSON(n.Queue)
			}
			return out
		}),
		each(flow.Edges, func(e engine.FlowEdge) flowEdgeJSON {
			out := flowEdgeJSON{From: e.From, To: e.To, Kind: e.Kind}
			if e.Kind != engine.Delivery {
				out.Rate = &e.Rate
			}
			return out
		}),
	}, err
}

func (s *Server) showFlow(w http.ResponseWriter, r *http.Request) error {
	flow, err := s.engine.Flow(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "flow", layOut(flow))
}

// Label is the node's name, cut to fit its box.
func (b *flowBox) Label() string {
	name := []rune(b.Name)
	if b.Queue != nil {
		name = []rune(b.ID())
	}
	if len(name) > 20 {
		return string(name[:10]) + "…" + string(name[len(name)-9:])
	}
	return string(name)
}

// Figures are a queue's rate and backlog.
func (b *flowBox) Figures() string {
	return formatRate(b.Settled) + " · " + formatFigure(float64(b.Queue.Counts.Queued+b.Queue.Counts.Delayed)) + " waiting"
}

// Verdict words the worst that is true of the node.
func (b *flowBox) Verdict() (v struct{ Word, Tone string }) {
	switch q := b.Queue; {
	case b.Fault != nil:
		v.Word, v.Tone = "unhealthy", "unhealthy"
	case b.Pause != nil || q != nil && q.Pause != nil:
		v.Word, v.Tone = "paused", "paused"
	case q == nil:
		v.Word = b.Type
	case q.Stop != nil:
		v.Word, v.Tone = "stopped", "stopped"
	case q.Stands() || q.Full || q.Late():
		v.Word, v.Tone = "stuck", "held"
	case q.Counts.Errored > 0:
		v.Word, v.Tone = formatCount(q.Counts.Errored, "error"), "errored"
	default:
		v.Word, v.Tone = "running", "running"
	}
	return v
}

// Label is the edge's rate, if it has one.
func (a *flowArrow) Label() string {
	if a.Kind == engine.Delivery {
		return ""
	}
	return formatRate(a.Rate)
}
