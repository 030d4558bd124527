package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// A Cluster is the nodes that share the database.
type Cluster struct {
	Nodes []NodeStatus
	// Unowned are the queues that some node has loaded and none dispatches.
	Unowned []QueuePlace
	// Refused are the nodes whose last reload was refused.
	Refused []RefusedReload
	Differences
}

// NodeStatus is a living node, as of its last beat.
type NodeStatus struct {
	Name, Build       string
	StartedAt, SeenAt time.Time
	// Answering marks the node that was asked.
	Answering bool
	// Channels has the version of each channel that the node has loaded, by name.
	Channels map[string]string
	Queues   []QueuePlace
	// Sources are those that run on this node and no other. They are read from the
	// answering node's files, and so are missing for a channel of another version.
	Sources []SourcePlace
}

// A QueuePlace names a queue.
type QueuePlace struct {
	Channel, Name string
	// Loaded says that the answering node has the queue, and so can show it.
	Loaded bool
}

// A SourcePlace names a source.
type SourcePlace struct {
	Channel, Name, Type string
	// Halted says that the source is paused, or its channel stopped.
	Halted bool
}

// Differences are what the nodes should agree on, and do not.
type Differences struct {
	// Channels are those that differ in version, or that some node lacks, by name.
	Channels []ChannelDifference
	// Builds is empty if all nodes run the same one.
	Builds []Variant
	// SharedNames are the names that several nodes go by.
	SharedNames []string
}

// Any reports whether the nodes differ at all.
func (d Differences) Any() bool { return len(d.Channels)+len(d.Builds)+len(d.SharedNames) > 0 }

// A ChannelDifference is a channel that is not the same on every node.
type ChannelDifference struct {
	Name     string
	Versions []Variant
	// Lacking names the nodes that have not loaded the channel.
	Lacking []string
}

// A Variant is one version of something, with the names of the nodes that have it.
type Variant struct {
	Version string
	Nodes   []string
}

// Nodes returns the living nodes, what each owns, and where they differ.
func (e *Engine) Nodes(ctx context.Context) (Cluster, error) {
	here := e.loaded()
	nodes, err := e.db.Nodes(ctx)
	if err != nil {
		return Cluster{}, unavailable(err)
	}
	unowned, err := e.db.Unowned(ctx, slices.Collect(maps.Keys(here.queues)))
	if err != nil {
		return Cluster{}, unavailable(err)
	}
	cluster := Cluster{Unowned: here.places(unowned), Differences: compareNodes(nodes)}
	if cluster.Refused, err = e.refusedReloads(ctx, nodes); err != nil {
		return Cluster{}, err
	}
	for _, n := range nodes {
		cluster.Nodes = append(cluster.Nodes, NodeStatus{
			Name: n.Name, Build: n.Build, StartedAt: n.StartedAt, SeenAt: n.SeenAt, Answering: n.Self,
			Channels: n.Channels, Queues: here.places(n.Owns), Sources: here.singletonsOn(n),
		})
	}
	return cluster, nil
}

func (l *loadout) places(queues []repository.NamedQueue) (places []QueuePlace) {
	for _, q := range queues {
		places = append(places, QueuePlace{q.Channel, q.Name, l.queues[q.ID] != nil})
	}
	return places
}

// singletonsOn returns the sources that run on n because it owns their channel's first queue.
func (l *loadout) singletonsOn(n repository.Node) (sources []SourcePlace) {
	for _, owned := range n.Owns {
		q := l.queues[owned.ID]
		if q == nil {
			continue
		}
		c := q.channel
		if source := c.devices[0]; q == c.queues[0] && n.Channels[c.Name] == c.Version && source.followsOwner() {
			sources = append(sources, SourcePlace{c.Name, source.Name, source.Kind.Type, c.valve.isShut()})
		}
	}
	return sources
}

// compareNodes takes nodes that are sorted by name.
func compareNodes(nodes []repository.Node) (d Differences) {
	channels := map[string]string{}
	for i, n := range nodes {
		maps.Copy(channels, n.Channels)
		d.Builds = withNode(d.Builds, n.Build, n.Name)
		if i > 0 && nodes[i-1].Name == n.Name {
			d.SharedNames = append(d.SharedNames, n.Name)
		}
	}
	if d.SharedNames = slices.Compact(d.SharedNames); len(d.Builds) == 1 {
		d.Builds = nil
	}
	for _, name := range slices.Sorted(maps.Keys(channels)) {
		c := ChannelDifference{Name: name}
		for _, n := range nodes {
			if version, has := n.Channels[name]; has {
				c.Versions = withNode(c.Versions, version, n.Name)
			} else {
				c.Lacking = append(c.Lacking, n.Name)
			}
		}
		if len(c.Versions) > 1 || c.Lacking != nil {
			d.Channels = append(d.Channels, c)
		}
	}
	return d
}

func withNode(variants []Variant, version, node string) []Variant {
	i := slices.IndexFunc(variants, func(v Variant) bool { return v.Version == version })
	if i < 0 {
		return append(variants, Variant{version, []string{node}})
	}
	variants[i].Nodes = append(variants[i].Nodes, node)
	return variants
}
