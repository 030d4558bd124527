package chart

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/inspect"
)

// The dimensions of a map, in pixels. Two boxes side by side fit a narrow screen.
const (
	boxWidth     = 160
	queueHeight  = 66
	deviceHeight = 42
	boxGap       = 12
	layerGap     = 56
	spacerWidth  = 40
	mapMargin    = 4
)

// A FlowMap is a group of connected nodes, in layers from top to bottom.
type FlowMap struct {
	Channels      []string
	Boxes         []*Box
	Arrows        []*Arrow
	Width, Height int
}

// A Box is a node with its position. A box without a name is a spacer, which reserves room for an arrow that
// crosses its layer.
type Box struct {
	inspect.FlowNode
	X, Y, Width, Height int

	layer int
	// arrows start or end at this box. above are the boxes in the previous layer that lead to it.
	arrows []*Arrow
	above  []*Box
	// mapped, entered and left are the marks of the graph traversals.
	mapped, entered, left bool
}

// Middle is the x of the box's centre.
func (b *Box) Middle() int { return b.X + b.Width/2 }

// An Arrow is an edge with its SVG path.
type Arrow struct {
	inspect.FlowEdge
	Path string
	// X and Y are the centre of its label.
	X, Y int

	from, to *Box
	spacers  []*Box
	// back says that the arrow closes a cycle, and so goes up beside the map.
	back bool
}

// LayOutFlow returns one map for each connected part of a flow. Positions depend only on the shape of the graph,
// so nothing moves when the rates change.
func LayOutFlow(flow inspect.Flow) (maps []*FlowMap) {
	byID := make(map[string]*Box, len(flow.Nodes))
	for _, n := range flow.Nodes {
		b := &Box{FlowNode: n, Width: boxWidth, Height: deviceHeight}
		if n.Queue != nil {
			b.Height = queueHeight
		}
		byID[n.ID()] = b
	}
	for _, e := range flow.Edges {
		a := &Arrow{FlowEdge: e, from: byID[e.From], to: byID[e.To]}
		a.from.arrows = append(a.from.arrows, a)
		if a.to != a.from {
			a.to.arrows = append(a.to.arrows, a)
		}
	}
	for _, n := range flow.Nodes {
		if b := byID[n.ID()]; !b.mapped {
			m := &FlowMap{}
			m.addConnected(b)
			bounds := m.position(m.layers())
			m.route(bounds)
			maps = append(maps, m)
		}
	}
	return maps
}

// addConnected adds a box and everything that is connected to it.
func (m *FlowMap) addConnected(b *Box) {
	if b.mapped {
		return
	}
	b.mapped = true
	m.Boxes = append(m.Boxes, b)
	for _, a := range b.arrows {
		if a.from == b {
			m.Arrows = append(m.Arrows, a)
		}
		m.addConnected(a.from)
		m.addConnected(a.to)
	}
}

// sorted returns the boxes in topological order. It marks the arrows that close a cycle, and ignores them for the
// order.
func (m *FlowMap) sorted() (order []*Box) {
	var walk func(*Box)
	walk = func(b *Box) {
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
		b.left = true
		order = append(order, b)
	}
	// A cycle is entered from its source, where it has one.
	for _, a := range m.Arrows {
		if a.Kind == inspect.Intake {
			walk(a.from)
		}
	}
	for _, b := range m.Boxes {
		walk(b)
	}
	slices.Reverse(order)
	return order
}

// layers puts each box below all boxes that lead to it, and adds spacers for arrows that cross a layer.
func (m *FlowMap) layers() [][]*Box {
	depth := 0
	for _, b := range m.sorted() {
		depth = max(depth, b.layer+1)
		for _, a := range b.arrows {
			if a.from == b && !a.back {
				a.to.layer = max(a.to.layer, b.layer+1)
			}
		}
	}
	layers := make([][]*Box, depth)
	for _, a := range m.Arrows {
		if a.Kind == inspect.Intake {
			a.from.layer = a.to.layer - 1
		}
		if a.back {
			continue
		}
		last := a.from
		for layer := last.layer + 1; layer < a.to.layer; layer++ {
			last = &Box{Width: spacerWidth, layer: layer, above: []*Box{last}}
			layers[layer] = append(layers[layer], last)
			a.spacers = append(a.spacers, last)
		}
		a.to.above = append(a.to.above, last)
	}
	for _, b := range m.Boxes {
		layers[b.layer] = append(layers[b.layer], b)
	}
	return layers
}

// layerBounds are the top and the bottom of a layer.
type layerBounds struct{ top, bottom int }

// position centres each layer. It sorts a layer's boxes by the positions of the boxes above them, which avoids
// most crossings.
func (m *FlowMap) position(layers [][]*Box) []layerBounds {
	widths := make([]int, len(layers))
	for i, layer := range layers {
		widths[i] = boxGap * (len(layer) - 1)
		for _, b := range layer {
			widths[i] += b.Width
		}
	}
	m.Width = slices.Max(widths) + 2*mapMargin
	parentCentre := func(b *Box) (x int) {
		for _, above := range b.above {
			x += above.Middle() / len(b.above)
		}
		return x
	}
	bounds := make([]layerBounds, len(layers))
	y := mapMargin
	if slices.ContainsFunc(m.Arrows, func(a *Arrow) bool { return a.back && a.to.layer == 0 }) {
		y += layerGap / 2
	}
	for i, layer := range layers {
		slices.SortStableFunc(layer, func(a, b *Box) int { return cmp.Compare(parentCentre(a), parentCentre(b)) })
		x := (m.Width - widths[i]) / 2
		height := 0
		for _, b := range layer {
			b.X, b.Y = x, y
			x += b.Width + boxGap
			height = max(height, b.Height)
			if b.Name != "" && !slices.Contains(m.Channels, b.Channel) {
				m.Channels = append(m.Channels, b.Channel)
			}
		}
		bounds[i] = layerBounds{y, y + height}
		m.Height = y + height + mapMargin
		y += height + layerGap
	}
	return bounds
}

// route draws the arrows. They turn only between layers and beside the map, so none passes behind a box.
func (m *FlowMap) route(bounds []layerBounds) {
	for _, a := range m.Arrows {
		from, to := a.from, a.to
		x := from.Middle()
		y := bounds[from.layer].bottom
		if a.back {
			const aside, clearance = boxWidth/2 - 16, 14
			a.X, a.Y = m.Width+spacerWidth/2, (y+to.Y)/2
			a.Path = fmt.Sprintf("M%d %dV%dH%dV%dH%dV%d", x+aside, from.Y+from.Height, y+clearance, a.X, to.Y-clearance, to.Middle()+aside, to.Y)
			m.Width += spacerWidth + mapMargin
			m.Height = max(m.Height, y+clearance+mapMargin)
			continue
		}
		a.Path = fmt.Sprintf("M%d %dV%d", x, from.Y+from.Height, y)
		for i, b := range append(a.spacers, to) {
			next := b.Middle()
			bend := y + layerGap/2
			if i == 0 {
				a.X, a.Y = (x+next)/2, bend-3
			}
			a.Path += fmt.Sprintf("C%d %d %d %d %d %dV%d", x, bend, next, bend-6, next, b.Y-6, b.Y)
			x, y = next, bounds[b.layer].bottom
			if b != to {
				a.Path += fmt.Sprintf("V%d", y)
			}
		}
	}
}
