package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

func (s nodeServer) reloadRoutes() []route.Route {
	return []route.Route{
		route.Post(route.APIRoot+"/reload", auth.Administrator, "reload",
			"Reads the channel files again, and restarts the channels that have changed. "+
				"The keys work like the flags of sluice reload. The response is 422 with findings for a bad file, and 409 for "+
				"unconfirmed risks or an outdated plan.",
			s.postReload),
	}
}

func (s nodeServer) postReload(r *http.Request, in apitype.ReloadRequest) (apitype.Reload, error) {
	done, err := s.reload(r, engine.ReloadOptions{DryRun: in.DryRun, AllNodes: in.AllNodes, Force: in.Force, Plan: in.Plan})
	if p, public := problem.From(err); public {
		p.Findings = route.Map(done.Findings, config.Finding.String)
		p.Risks = done.Risks
		return apitype.Reload{}, p
	}
	list := func(items []string) []string { return append([]string{}, items...) }
	return apitype.Reload{
		Node:       s.node.Options().Node,
		Added:      list(done.Added),
		Changed:    list(done.Changed),
		Removed:    list(done.Removed),
		Unchanged:  list(done.Unchanged),
		Renamed:    list(done.Renamed),
		Risks:      list(done.Risks),
		Warnings:   list(done.Warnings),
		Plan:       done.Plan,
		OtherNodes: done.OtherNodes,
	}, err
}

func (s nodeServer) reload(r *http.Request, o engine.ReloadOptions) (engine.Reload, error) {
	done, err := s.node.ReloadWith(r.Context(), o)
	switch {
	case o.DryRun:
		route.SetAuditDetail(r, "a dry run")
	case o.Force:
		route.SetAuditDetail(r, "added %q, changed %q, removed %q; other nodes asked: %d; forced, with the risks %q", done.Added,
			done.Changed, done.Removed, done.OtherNodes, done.Risks)
	default:
		route.SetAuditDetail(r, "added %q, changed %q, removed %q; other nodes asked: %d", done.Added, done.Changed, done.Removed,
			done.OtherNodes)
	}
	if len(done.Added)+len(done.Changed)+len(done.Removed)+done.OtherNodes == 0 || o.DryRun {
		audit.From(r.Context()).Unchanged("every channel runs as before")
	}
	return done, err
}
