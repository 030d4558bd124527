package web

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine"
)

// The measures of a map, in pixels. Two boxes side by side fit a narrow screen.
const (
	boxWidth, queueHeight, deviceHeight = 160, 66, 42
	boxGap, layerGap, laneWidth         = 12, 56, 40
	mapMargin                           = 4
)

// A flowMap is the nodes that are joined to each other, in layers from top to bottom.
type flowMap struct {
	Channels      []string
	Boxes         []*flowBox
	Arrows        []*flowArrow
	Width, Height int
}

// A flowBox is a node in its place. One without a name is a lane, which keeps room for an arrow that passes its layer.
type flowBox struct {
	engine.FlowNode
	X, Y, Width, Height int

	layer int
	// arrows are those that leave or reach it, and above the boxes in the last layer that lead to it.
	arrows []*flowArrow
	above  []*flowBox
	// mapped, entered and left say how far the walks over the graph have come.
	mapped, entered, left bool
}

// Middle is the x of the box's centre.
func (b *flowBox) Middle() int { return b.X + b.Width/2 }

type flowArrow struct {
	engine.FlowEdge
	Path string
	// X and Y are the centre of its label.
	X, Y int

	from, to *flowBox
	lanes    []*flowBox
	// back says that the arrow closes a cycle, and so goes up beside the map.
	back bool
}

// layOut makes a map of each part of a flow. Places depend on its shape alone, so nothing moves while the rates change.
func layOut(flow engine.Flow) (maps []*flowMap) {
	byID := make(map[string]*flowBox, len(flow.Nodes))
	for _, n := range flow.Nodes {
		b := &flowBox{FlowNode: n, Width: boxWidth, Height: deviceHeight}
		if n.Queue != nil {
			b.Height = queueHeight
		}
		byID[n.ID()] = b
	}
	for _, e := range flow.Edges {
		a := &flowArrow{FlowEdge: e, from: byID[e.From], to: byID[e.To]}
		if a.from.arrows = append(a.from.arrows, a); a.to != a.from {
			a.to.arrows = append(a.to.arrows, a)
		}
	}
	for _, n := range flow.Nodes {
		if b := byID[n.ID()]; !b.mapped {
			m := &flowMap{}
			m.gather(b)
			m.route(m.place(m.layers()))
			maps = append(maps, m)
		}
	}
	return maps
}

// gather adds a box, and all that is joined to it.
func (m *flowMap) gather(b *flowBox) {
	if b.mapped {
		return
	}
	b.mapped, m.Boxes = true, append(m.Boxes, b)
	for _, a := range b.arrows {
		if a.from == b {
			m.Arrows = append(m.Arrows, a)
		}
		m.gather(a.from)
		m.gather(a.to)
	}
}

// sorted returns the boxes so that every arrow leads onward, but for those that it marks as going back.
func (m *flowMap) sorted() (order []*flowBox) {
	var walk func(*flowBox)
	walk = func(b *flowBox) {
		if b.entered {
			return
		}
		b.entered = true
		for _, a := range b.arrows {
			if a.from == b {
				a.back = a.to.entered && !a.to.left
				walk(a.to)
			}
		}
		b.left, order = true, append(order, b)
	}
	// A cycle is entered from its source, where it has one.
	for _, a := range m.Arrows {
		if a.Kind == engine.Intake {
			walk(a.from)
		}
	}
	for _, b := range m.Boxes {
		walk(b)
	}
	slices.Reverse(order)
	return order
}

// layers puts each box below all that lead to it, and gives long arrows their lanes.
func (m *flowMap) layers() [][]*flowBox {
	depth := 0
	for _, b := range m.sorted() {
		depth = max(depth, b.layer+1)
		for _, a := range b.arrows {
			if a.from == b && !a.back {
				a.to.layer = max(a.to.layer, b.layer+1)
			}
		}
	}
	layers := make([][]*flowBox, depth)
	for _, a := range m.Arrows {
		if a.Kind == engine.Intake {
			a.from.layer = a.to.layer - 1
		}
		if a.back {
			continue
		}
		last := a.from
		for layer := last.layer + 1; layer < a.to.layer; layer++ {
			last = &flowBox{Width: laneWidth, layer: layer, above: []*flowBox{last}}
			layers[layer], a.lanes = append(layers[layer], last), append(a.lanes, last)
		}
		a.to.above = append(a.to.above, last)
	}
	for _, b := range m.Boxes {
		layers[b.layer] = append(layers[b.layer], b)
	}
	return layers
}

// A band is the top and the bottom of a layer.
type band struct{ top, bottom int }

// place centres each layer, with its boxes in the order of those above them, which spares most crossings.
func (m *flowMap) place(layers [][]*flowBox) []band {
	widths := make([]int, len(layers))
	for i, layer := range layers {
		widths[i] = boxGap * (len(layer) - 1)
		for _, b := range layer {
			widths[i] += b.Width
		}
	}
	m.Width = slices.Max(widths) + 2*mapMargin
	pull := func(b *flowBox) (x int) {
		for _, above := range b.above {
			x += above.Middle() / len(b.above)
		}
		return x
	}
	bands, y := make([]band, len(layers)), mapMargin
	if slices.ContainsFunc(m.Arrows, func(a *flowArrow) bool { return a.back && a.to.layer == 0 }) {
		y += layerGap / 2
	}
	for i, layer := range layers {
		slices.SortStableFunc(layer, func(a, b *flowBox) int { return cmp.Compare(pull(a), pull(b)) })
		x, height := (m.Width-widths[i])/2, 0
		for _, b := range layer {
			b.X, b.Y = x, y
			x, height = x+b.Width+boxGap, max(height, b.Height)
			if b.Name != "" && !slices.Contains(m.Channels, b.Channel) {
				m.Channels = append(m.Channels, b.Channel)
			}
		}
		bands[i], m.Height = band{y, y + height}, y+height+mapMargin
		y += height + layerGap
	}
	return bands
}

// route draws the arrows. They turn only between layers and beside the map, so none passes behind a box.
func (m *flowMap) route(bands []band) {
	for _, a := range m.Arrows {
		from, to := a.from, a.to
		x, y := from.Middle(), bands[from.layer].bottom
		if a.back {
			const aside, clearance = boxWidth/2 - 16, 14
			a.X, a.Y = m.Width+laneWidth/2, (y+to.Y)/2
			a.Path = fmt.Sprintf("M%d %dV%dH%dV%dH%dV%d", x+aside, from.Y+from.Height, y+clearance, a.X, to.Y-clearance, to.Middle()+aside, to.Y)
			m.Width, m.Height = m.Width+laneWidth+mapMargin, max(m.Height, y+clearance+mapMargin)
			continue
		}
		a.Path = fmt.Sprintf("M%d %dV%d", x, from.Y+from.Height, y)
		for i, b := range append(a.lanes, to) {
			next, bend := b.Middle(), y+layerGap/2
			if i == 0 {
				a.X, a.Y = (x+next)/2, bend-3
			}
			a.Path += fmt.Sprintf("C%d %d %d %d %d %dV%d", x, bend, next, bend-6, next, b.Y-6, b.Y)
			if x, y = next, bands[b.layer].bottom; b != to {
				a.Path += fmt.Sprintf("V%d", y)
			}
		}
	}
}
