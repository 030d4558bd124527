package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
)

func (s *Server) reloadRoutes() []route {
	return []route{
		post(apiRoot+"/reload", administrator, "reload", "Reads the channel files again, and restarts the channels that have changed.", s.postReload),
	}
}

type reloadRequestJSON struct {
	DryRun   bool   `json:"dry_run"`
	AllNodes bool   `json:"all_nodes"`
	Force    bool   `json:"force"`
	Plan     string `json:"plan"`
}

type reloadJSON struct {
	Node       string   `json:"node"`
	Added      []string `json:"added"`
	Changed    []string `json:"changed"`
	Removed    []string `json:"removed"`
	Unchanged  []string `json:"unchanged"`
	Renamed    []string `json:"renamed"`
	Risks      []string `json:"risks"`
	Warnings   []string `json:"warnings"`
	Plan       string   `json:"plan"`
	OtherNodes int      `json:"other_nodes_asked"`
}

func (s *Server) postReload(r *http.Request, in reloadRequestJSON) (reloadJSON, error) {
	done, err := s.reload(r, engine.ReloadOptions{DryRun: in.DryRun, AllNodes: in.AllNodes, Force: in.Force, Plan: in.Plan})
	if p, worded := asProblem(err); worded {
		p.Findings, p.Risks = each(done.Findings, config.Finding.String), done.Risks
		return reloadJSON{}, p
	}
	list := func(items []string) []string { return append([]string{}, items...) }
	return reloadJSON{
		Node: s.engine.Options().Node, Added: list(done.Added), Changed: list(done.Changed), Removed: list(done.Removed), Unchanged: list(done.Unchanged),
		Renamed: list(done.Renamed), Risks: list(done.Risks), Warnings: list(done.Warnings), Plan: done.Plan, OtherNodes: done.OtherNodes,
	}, err
}

func (s *Server) reload(r *http.Request, o engine.ReloadOptions) (engine.Reload, error) {
	done, err := s.engine.ReloadWith(r.Context(), o)
	switch {
	case o.DryRun:
		detail(r, "a dry run")
	case o.Force:
		detail(r, "added %q, changed %q, removed %q; other nodes asked: %d; forced, with the risks %q", done.Added, done.Changed, done.Removed, done.OtherNodes, done.Risks)
	default:
		detail(r, "added %q, changed %q, removed %q; other nodes asked: %d", done.Added, done.Changed, done.Removed, done.OtherNodes)
	}
	return done, err
}
