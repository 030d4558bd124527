package web

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// A reloadPage is the preview of a reload, or the report of one.
type reloadPage struct {
	engine.Reload
	Node    string
	Preview bool
	// Refused is true if a confirmed reload no longer matched its preview, and this is a new preview. AllNodes is the
	// choice that was made in the form.
	Refused, AllNodes bool
	// Others counts the other live nodes, in a preview.
	Others int
}

// Differs reports whether the files differ from what the node ran before.
func (p reloadPage) Differs() bool { return len(p.Added)+len(p.Changed)+len(p.Removed) > 0 }

func (s nodeServer) showReload(w http.ResponseWriter, r *http.Request) (err error) {
	p := reloadPage{Preview: true}
	p.Reload, err = s.node.ReloadWith(r.Context(), engine.ReloadOptions{DryRun: true})
	return s.renderReload(w, r, p, err)
}

func (s nodeServer) submitReload(w http.ResponseWriter, r *http.Request) error {
	values, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	o := engine.ReloadOptions{AllNodes: values.Has("all_nodes"), Force: values.Has("force"), Plan: values.Get("plan")}
	if o.Plan == "" {
		return problem.Invalid("the form has no plan from a preview; load its page again")
	}
	p := reloadPage{AllNodes: o.AllNodes}
	p.Reload, err = s.reload(r, o)
	if errors.Is(err, errs.ErrConflict) {
		p.Preview = true
		p.Refused = true
	}
	return s.renderReload(w, r, p, err)
}

// renderReload shows mistakes in the files and a refused confirmation on the page. It returns any other error
// without rendering.
func (s nodeServer) renderReload(w http.ResponseWriter, r *http.Request, p reloadPage, refusal error) error {
	status := http.StatusOK
	switch {
	case p.Findings != nil:
		status = http.StatusUnprocessableEntity
	case p.Refused:
		status = http.StatusConflict
	case refusal != nil:
		return refusal
	}
	if p.Preview {
		cluster, err := s.as(r.Context()).Nodes(r.Context())
		if err != nil {
			return err
		}
		p.Others = max(0, len(cluster.Nodes)-1)
	}
	p.Node = s.node.Options().Node
	if err := s.render(w, r, status, "reload", p); err != nil {
		return err
	}
	if refusal == nil {
		return nil
	}
	return alreadyShown{refusal}
}
