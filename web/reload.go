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
	DryRun   bool `json:"dry_run"`
	AllNodes bool `json:"all_nodes"`
}

type reloadJSON struct {
	Node       string   `json:"node"`
	Added      []string `json:"added"`
	Changed    []string `json:"changed"`
	Removed    []string `json:"removed"`
	Unchanged  []string `json:"unchanged"`
	Warnings   []string `json:"warnings"`
	OtherNodes int      `json:"other_nodes_asked"`
}

func (s *Server) postReload(r *http.Request, in reloadRequestJSON) (reloadJSON, error) {
	done, others, err := s.reload(r, in)
	if done.Findings != nil {
		p, _ := asProblem(err)
		p.Findings = each(done.Findings, config.Finding.String)
		return reloadJSON{}, p
	}
	list := func(items []string) []string { return append([]string{}, items...) }
	return reloadJSON{s.engine.Options().Node, list(done.Added), list(done.Changed), list(done.Removed), list(done.Unchanged), list(done.Warnings), others}, err
}

// reload asks the other nodes only when this one has found nothing wrong.
func (s *Server) reload(r *http.Request, in reloadRequestJSON) (done engine.Reload, others int, err error) {
	if in.DryRun {
		detail(r, "a dry run")
		done, err = s.engine.PreviewReload(r.Context())
		return done, 0, err
	}
	if done, err = s.engine.Reload(r.Context()); err == nil && in.AllNodes {
		others, err = s.engine.ReloadOthers(r.Context())
	}
	detail(r, "added %q, changed %q, removed %q; other nodes asked: %d", done.Added, done.Changed, done.Removed, others)
	return done, others, err
}
