package web

import (
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// nodeServer serves the list of nodes, and reloads.
type nodeServer struct{ *Server }

func (s nodeServer) nodeRoutes() []route.Route {
	return []route.Route{
		route.Page("/nodes", auth.Viewer, s.showNodes),
		route.Page("/nodes/reload", auth.Administrator, s.showReload),
		route.RawForm("/nodes/reload", auth.Administrator, "reload", s.submitReload),
		route.Get(route.APIRoot+"/nodes", auth.Viewer,
			"Lists the nodes seen in the last 10 seconds, and what each owns. "+
				"It also reports differing channels or builds, shared node names, queues without an owner and refused reloads.",
			s.getNodes),
	}
}

func (s nodeServer) showNodes(w http.ResponseWriter, r *http.Request) error {
	cluster, err := s.as(r.Context()).Nodes(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "nodes", cluster)
}

type clusterJSON struct {
	Nodes       []nodeJSON      `json:"nodes"`
	Unowned     []queueNameJSON `json:"unowned_queues"`
	Differences differencesJSON `json:"differences"`
	Refused     []refusedJSON   `json:"refused_reloads"`
}

type refusedJSON struct {
	Node  string    `json:"node"`
	At    time.Time `json:"at"`
	Cause string    `json:"cause,omitempty"`
}

type nodeJSON struct {
	Name       string            `json:"name"`
	Build      string            `json:"build"`
	StartedAt  time.Time         `json:"started_at"`
	SeenAt     time.Time         `json:"seen_at"`
	IsThisNode bool              `json:"answering"`
	Channels   map[string]string `json:"channels"`
	Queues     []queueNameJSON   `json:"queues"`
	Sources    []sourceNameJSON  `json:"singleton_sources"`
}

type queueNameJSON struct {
	Channel string `json:"channel"`
	Name    string `json:"name"`
}

type sourceNameJSON struct {
	Channel string `json:"channel"`
	Name    string `json:"name"`
	Type    string `json:"type"`
	Halted  bool   `json:"halted"`
}

type differencesJSON struct {
	Channels    []channelDifferenceJSON `json:"channels"`
	Builds      []variantJSON           `json:"builds"`
	SharedNames []string                `json:"shared_names"`
}

type channelDifferenceJSON struct {
	Name     string        `json:"name"`
	Versions []variantJSON `json:"versions"`
	Lacking  []string      `json:"missing_on"`
}

type variantJSON struct {
	Version string   `json:"version"`
	Nodes   []string `json:"nodes"`
}

func (s nodeServer) getNodes(r *http.Request) (clusterJSON, error) {
	cluster, err := s.as(r.Context()).Nodes(r.Context())
	return clusterJSON{
		Nodes:       route.Map(cluster.Nodes, nodeToJSON),
		Unowned:     route.Map(cluster.Unowned, queueNameToJSON),
		Differences: differencesToJSON(cluster.Differences),
		Refused:     route.Map(cluster.Refused, refusedToJSON),
	}, err
}

func differencesToJSON(d inspect.Differences) differencesJSON {
	return differencesJSON{
		Channels:    route.Map(d.Channels, channelDifferenceToJSON),
		Builds:      route.Map(d.Builds, variantToJSON),
		SharedNames: append([]string{}, d.SharedNames...), // an empty list must be [], not null
	}
}

func channelDifferenceToJSON(c inspect.ChannelDifference) channelDifferenceJSON {
	return channelDifferenceJSON{
		Name:     c.Name,
		Versions: route.Map(c.Versions, variantToJSON),
		Lacking:  append([]string{}, c.Lacking...),
	}
}

func refusedToJSON(r inspect.RefusedReload) refusedJSON {
	return refusedJSON{Node: r.Node, At: r.At.UTC(), Cause: r.Cause}
}

func nodeToJSON(n inspect.NodeStatus) nodeJSON {
	sources := route.Map(n.Sources, func(s inspect.SourceName) sourceNameJSON { return sourceNameJSON(s) })
	return nodeJSON{
		Name:       n.Name,
		Build:      n.Build,
		StartedAt:  n.StartedAt.UTC(),
		SeenAt:     n.SeenAt.UTC(),
		IsThisNode: n.IsThisNode,
		Channels:   n.Channels,
		Queues:     route.Map(n.Queues, queueNameToJSON),
		Sources:    sources,
	}
}

func queueNameToJSON(q inspect.QueueName) queueNameJSON { return queueNameJSON{q.Channel, q.Name} }

func variantToJSON(v inspect.Variant) variantJSON { return variantJSON(v) }
