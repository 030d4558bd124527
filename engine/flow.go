package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/repository"
)

// FlowWindow is the time over which a flow's rates are taken.
const FlowWindow = 30 * time.Second

// A Flow is the ways that messages take through all channels. Its rates are messages a second, on all nodes.
type Flow struct {
	Nodes []FlowNode
	Edges []FlowEdge
}

// A FlowNode is a source, a queue or a destination.
type FlowNode struct {
	Channel string
	DeviceStatus
	// Received and Settled are a queue's rates.
	Received, Settled float64
}

// ID is the node's name among all channels: channel/device.
func (n FlowNode) ID() string { return n.Channel + "/" + n.Name }

// An EdgeKind says how messages get from one node to another.
type EdgeKind string

// The kinds of edge. An intake carries all that reaches its queue from no other queue. A delivery has no rate.
const (
	Intake   EdgeKind = "intake"
	Handover EdgeKind = "handover"
	Branch   EdgeKind = "branch"
	Delivery EdgeKind = "delivery"
)

// A FlowEdge joins two nodes, by their ids.
type FlowEdge struct {
	From, To string
	Kind     EdgeKind
	Rate     float64
}

// Flow returns the map of all channels.
func (e *Engine) Flow(ctx context.Context) (flow Flow, err error) {
	loaded := e.loaded().channels
	channels, err := e.channelStatuses(ctx, loaded)
	if err != nil {
		return flow, err
	}
	traffic, err := e.traffic(ctx)
	if err != nil {
		return flow, unavailable(err)
	}
	for i, c := range channels {
		var stage string
		for place, d := range c.Devices {
			node := FlowNode{Channel: c.Name, DeviceStatus: d}
			switch {
			case d.Queue != nil:
				q := loaded[i].devices[place].queue
				node.Received, node.Settled = traffic.rate(traffic.received[q.queue.ID]), traffic.rate(traffic.settled[q.queue.ID])
				flow.Edges, stage = append(flow.Edges, traffic.edgesFrom(q)...), node.ID()
			case d.Role == devices.RoleSource:
				first := loaded[i].queues[0].queue
				flow.Edges = append(flow.Edges, FlowEdge{node.ID(), first.Address(), Intake, traffic.rate(traffic.fromOutside(first.ID))})
			case d.Role == devices.RoleDestination && stage != "":
				flow.Edges = append(flow.Edges, FlowEdge{From: stage, To: node.ID(), Kind: Delivery})
			default:
				continue
			}
			flow.Nodes = append(flow.Nodes, node)
		}
	}
	return flow, nil
}

// traffic counts messages over the part of the last [FlowWindow] in which a node ran.
type traffic struct {
	span              time.Duration
	received, settled map[repository.QueueID]int64
	handed            map[repository.Link]int64
}

func (e *Engine) traffic(ctx context.Context) (t traffic, err error) {
	until := reported()
	from := until.Add(-FlowWindow)
	t.received, t.settled = map[repository.QueueID]int64{}, map[repository.QueueID]int64{}
	err = e.db.Throughput(ctx, repository.Periods()[0], from, until, func(id repository.QueueID, at time.Time, received, settled int64) {
		t.span = max(t.span, until.Sub(at))
		t.received[id] += received
		t.settled[id] += settled
	})
	if err == nil {
		t.handed, err = e.db.Handed(ctx, from, until)
	}
	return t, err
}

func (t traffic) rate(n int64) float64 {
	return float64(n) / max(t.span, repository.SampleEvery).Seconds()
}

func (t traffic) fromOutside(id repository.QueueID) int64 {
	n := t.received[id]
	for link, handed := range t.handed {
		if link.To == id {
			n -= handed
		}
	}
	return max(n, 0)
}

// edgesFrom returns an edge to each queue that the queue's stage hands over to.
func (t traffic) edgesFrom(q *Queue) (edges []FlowEdge) {
	add := func(to string, kind EdgeKind) {
		if !slices.ContainsFunc(edges, func(e FlowEdge) bool { return e.To == to }) {
			link := repository.Link{From: q.queue.ID, To: q.queue.Targets()[to].ID}
			edges = append(edges, FlowEdge{q.queue.Address(), to, kind, t.rate(t.handed[link])})
		}
	}
	if next := q.queue.Stage.Next; next != "" {
		add(q.Channel+"/"+next, Handover)
	}
	for _, d := range q.queue.Stage.Devices {
		if d.Branch != nil {
			for _, route := range d.Branch.Routes {
				add(route.To, Branch)
			}
		}
	}
	return edges
}
