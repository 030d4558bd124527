package web

import (
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) nodeRoutes() []route {
	return []route{
		page("/nodes", viewer, s.showNodes),
		page("/nodes/reload", administrator, s.showReload),
		{method: http.MethodPost, pattern: "/nodes/reload", least: administrator, action: "reload", serve: s.submitReload},
		get(apiRoot+"/nodes", viewer, "Lists the living nodes, what each owns, and where they differ.", s.getNodes),
	}
}

func (s *Server) showNodes(w http.ResponseWriter, r *http.Request) error {
	cluster, err := s.engine.Nodes(r.Context())
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "nodes", cluster)
}

type clusterJSON struct {
	Nodes       []nodeJSON       `json:"nodes"`
	Unowned     []queuePlaceJSON `json:"unowned_queues"`
	Differences differencesJSON  `json:"differences"`
	Refused     []refusedJSON    `json:"refused_reloads"`
}

type refusedJSON struct {
	Node  string    `json:"node"`
	At    time.Time `json:"at"`
	Cause string    `json:"cause,omitempty"`
}

type nodeJSON struct {
	Name      string            `json:"name"`
	Build     string            `json:"build"`
	StartedAt time.Time         `json:"started_at"`
	SeenAt    time.Time         `json:"seen_at"`
	Answering bool              `json:"answering"`
	Channels  map[string]string `json:"channels"`
	Queues    []queuePlaceJSON  `json:"queues"`
	Sources   []sourcePlaceJSON `json:"singleton_sources"`
}

type queuePlaceJSON struct {
	Channel string `json:"channel"`
	Name    string `json:"name"`
}

type sourcePlaceJSON struct {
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

func (s *Server) getNodes(r *http.Request) (clusterJSON, error) {
	cluster, err := s.engine.Nodes(r.Context())
	return clusterJSON{each(cluster.Nodes, nodeToJSON), each(cluster.Unowned, queuePlaceToJSON), differencesJSON{
		Channels: each(cluster.Channels, func(c engine.ChannelDifference) channelDifferenceJSON {
			return channelDifferenceJSON{c.Name, each(c.Versions, variantToJSON), append([]string{}, c.Lacking...)}
		}),
		Builds: each(cluster.Builds, variantToJSON), SharedNames: append([]string{}, cluster.SharedNames...),
	}, each(cluster.Refused, refusedToJSON)}, err
}

func refusedToJSON(r engine.RefusedReload) refusedJSON {
	return refusedJSON{r.Node, r.At.UTC(), r.Cause}
}

func nodeToJSON(n engine.NodeStatus) nodeJSON {
	sources := each(n.Sources, func(s engine.SourcePlace) sourcePlaceJSON { return sourcePlaceJSON(s) })
	return nodeJSON{n.Name, n.Build, n.StartedAt.UTC(), n.SeenAt.UTC(), n.Answering, n.Channels, each(n.Queues, queuePlaceToJSON), sources}
}

func queuePlaceToJSON(q engine.QueuePlace) queuePlaceJSON { return queuePlaceJSON{q.Channel, q.Name} }

func variantToJSON(v engine.Variant) variantJSON { return variantJSON(v) }
