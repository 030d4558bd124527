package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// FlowWindow is the time over which a flow's rates are taken.
const FlowWindow = 30 * time.Second

// A Flow is the graph of the paths through all channels. Its rates are in messages a second, summed over all nodes.
type Flow struct {
	Nodes []FlowNode
	Edges []FlowEdge
	// Channels has the status of each channel.
	Channels []ChannelStatus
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

// The kinds of edge. An intake counts every message that did not come from another queue. A delivery has no rate.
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
func (in *Inspector) Flow(ctx context.Context) (flow Flow, err error) {
	loaded := in.snapshot().Channels
	channels, err := in.ChannelStatuses(ctx, loaded)
	if err != nil {
		return flow, errs.Database(err)
	}
	traffic, err := in.traffic(ctx)
	if err != nil {
		return flow, errs.Database(err)
	}
	flow.Channels = channels
	for i, c := range channels {
		var stage string
		for position, d := range c.Devices {
			node := FlowNode{Channel: c.Name, DeviceStatus: d}
			switch {
			case d.Queue != nil:
				q := loaded[i].OpenDevices[position].LoadedQueue
				node.Received = traffic.rate(traffic.received[q.ID])
				node.Settled = traffic.rate(traffic.settled[q.ID])
				flow.Edges = append(flow.Edges, traffic.edgesFrom(q)...)
				stage = node.ID()
			case d.Role == devices.RoleSource:
				first := loaded[i].Queues[0]
				rate := traffic.rate(traffic.fromOutside(first.ID))
				flow.Edges = append(flow.Edges, FlowEdge{From: node.ID(), To: first.Address(), Kind: Intake, Rate: rate})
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
	received, settled map[record.QueueID]int64
	handed            map[monitor.Link]int64
}

func (in *Inspector) traffic(ctx context.Context) (t traffic, err error) {
	until := lastReportedStep()
	from := until.Add(-FlowWindow)
	t.received = map[record.QueueID]int64{}
	t.settled = map[record.QueueID]int64{}
	err = monitor.Throughput(ctx, in.db, telemetry.Periods()[0], from, until, func(id record.QueueID, at time.Time, received, settled int64) {
		t.span = max(t.span, until.Sub(at))
		t.received[id] += received
		t.settled[id] += settled
	})
	if err == nil {
		t.handed, err = monitor.Handovers(ctx, in.db, from, until)
	}
	return t, err
}

func (t traffic) rate(n int64) float64 {
	return float64(n) / max(t.span, telemetry.SampleInterval).Seconds()
}

func (t traffic) fromOutside(id record.QueueID) int64 {
	n := t.received[id]
	for link, handed := range t.handed {
		if link.To == id {
			n -= handed
		}
	}
	return max(n, 0)
}

// edgesFrom returns an edge to each queue that the queue's stage hands over to.
func (t traffic) edgesFrom(q *engine.Queue) (edges []FlowEdge) {
	add := func(to string, kind EdgeKind) {
		if !slices.ContainsFunc(edges, func(e FlowEdge) bool { return e.To == to }) {
			link := monitor.Link{From: q.ID, To: q.Targets()[to].ID}
			edges = append(edges, FlowEdge{From: q.Address(), To: to, Kind: kind, Rate: t.rate(t.handed[link])})
		}
	}
	if next := q.Stage.Next; next != "" {
		add(q.Channel.Name+"/"+next, Handover)
	}
	for _, d := range q.Stage.Devices {
		if d.Branch != nil {
			for _, route := range d.Branch.Routes {
				add(route.To, Branch)
			}
		}
	}
	if to := q.Stage.SummaryTo; to != "" {
		add(to, Branch)
	}
	return edges
}
