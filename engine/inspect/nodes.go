package inspect

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// A Cluster is the nodes that share the database.
type Cluster struct {
	Nodes []NodeStatus
	// Unowned are the queues that some node has loaded and none dispatches.
	Unowned []QueueName
	// Refused are the nodes whose last reload was refused.
	Refused []RefusedReload
	Differences
}

// A RefusedReload is a node's last reload, which has left it running what it had before.
type RefusedReload struct {
	Node string
	At   time.Time
	// Cause is empty for a viewer.
	Cause string
}

// NodeStatus is a live node, as of its last heartbeat.
type NodeStatus struct {
	Name, Build       string
	StartedAt, SeenAt time.Time
	// IsThisNode is true for the node that serves the request.
	IsThisNode bool
	// Channels has the version of each channel that the node has loaded, by name.
	Channels map[string]string
	Queues   []QueueName
	// Sources are those that run on this node and no other. They are read from
	// this node's files, and so are missing for a channel of another version.
	Sources []SourceName
}

// A QueueName names a queue.
type QueueName struct {
	Channel, Name string
	// Loaded says that this node has the queue, and so can show it.
	Loaded bool
}

// A SourceName names a source.
type SourceName struct {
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
	// SharedNames are the names that several nodes use.
	SharedNames []string
}

// HasDifferences reports whether the nodes differ at all.
func (d Differences) HasDifferences() bool {
	return len(d.Channels)+len(d.Builds)+len(d.SharedNames) > 0
}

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

// Nodes returns the live nodes, what each owns, and where they differ.
func (in *Inspector) Nodes(ctx context.Context) (Cluster, error) {
	here := in.snapshot()
	nodes, err := cluster.Nodes(ctx, in.db)
	if err != nil {
		return Cluster{}, errs.Database(err)
	}
	unowned, err := cluster.UnownedQueues(ctx, in.db, here.QueueIDs())
	if err != nil {
		return Cluster{}, errs.Database(err)
	}
	result := Cluster{Unowned: queueNames(here, unowned), Differences: compareNodes(nodes)}
	for _, n := range nodes {
		if r := n.RefusedReload; r != nil {
			result.Refused = append(result.Refused, RefusedReload{Node: n.Name, At: r.At, Cause: in.policy.content(r.Cause)})
		}
		result.Nodes = append(result.Nodes, NodeStatus{
			Name: n.Name, Build: n.Build, StartedAt: n.StartedAt, SeenAt: n.SeenAt, IsThisNode: n.Self,
			Channels: n.Channels, Queues: queueNames(here, n.Owns), Sources: singletonsOn(here, n),
		})
	}
	return result, nil
}

func queueNames(loaded *engine.Snapshot, queues []cluster.NamedQueue) (names []QueueName) {
	for _, q := range queues {
		names = append(names, QueueName{Channel: q.Channel, Name: q.Name, Loaded: loaded.Queues[q.ID] != nil})
	}
	return names
}

// singletonsOn returns the sources that run on n because it owns their channel's first queue.
func singletonsOn(loaded *engine.Snapshot, n cluster.Node) (sources []SourceName) {
	for _, owned := range n.Owns {
		q := loaded.Queues[owned.ID]
		if q == nil {
			continue
		}
		c := q.Channel
		source := c.OpenDevices[0]
		if q == c.Queues[0] && n.Channels[c.Name] == c.Version && source.FollowsOwner() {
			sources = append(sources, SourceName{Channel: c.Name, Name: source.Name, Type: source.Kind.Type, Halted: c.IsHalted()})
		}
	}
	return sources
}

// compareNodes finds the differences between nodes, which must be sorted by name.
func compareNodes(nodes []cluster.Node) (d Differences) {
	channels := map[string]string{}
	for i, n := range nodes {
		maps.Copy(channels, n.Channels)
		d.Builds = withNode(d.Builds, n.Build, n.Name)
		if i > 0 && nodes[i-1].Name == n.Name {
			d.SharedNames = append(d.SharedNames, n.Name)
		}
	}
	d.SharedNames = slices.Compact(d.SharedNames)
	if len(d.Builds) == 1 {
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
