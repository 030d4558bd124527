package web

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

// A reloadPage is the preview of a reload, or the report of one.
type reloadPage struct {
	engine.Reload
	Node    string
	Preview bool
	// Refused says that a confirmation did not fit, and this preview takes its place. AllNodes is as it was confirmed.
	Refused, AllNodes bool
	// Others counts the other living nodes, in a preview.
	Others int
}

// Differs reports whether the files are not what the node ran before.
func (p reloadPage) Differs() bool { return len(p.Added)+len(p.Changed)+len(p.Removed) > 0 }

func (s *Server) showReload(w http.ResponseWriter, r *http.Request) (err error) {
	p := reloadPage{Preview: true}
	p.Reload, err = s.engine.ReloadWith(r.Context(), engine.ReloadOptions{DryRun: true})
	return s.renderReload(w, r, p, err)
}

func (s *Server) submitReload(w http.ResponseWriter, r *http.Request) error {
	values, err := readForm(w, r)
	if err != nil {
		return err
	}
	o := engine.ReloadOptions{AllNodes: values.Has("all_nodes"), Force: values.Has("force"), Plan: values.Get("plan")}
	if o.Plan == "" {
		return invalid("the form names no preview; load its page again")
	}
	p := reloadPage{AllNodes: o.AllNodes}
	p.Reload, err = s.reload(r, o)
	if errors.Is(err, engine.ErrConflict) {
		p.Preview, p.Refused = true, true
	}
	return s.renderReload(w, r, p, err)
}

// renderReload shows the files' mistakes and a refused confirmation in place, and leaves any other error to the caller.
func (s *Server) renderReload(w http.ResponseWriter, r *http.Request, p reloadPage, refusal error) error {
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
		cluster, err := s.engine.Nodes(r.Context())
		if err != nil {
			return err
		}
		p.Others = max(0, len(cluster.Nodes)-1)
	}
	p.Node = s.engine.Options().Node
	if err := s.render(w, r, status, "reload", p); err != nil || refusal == nil {
		return err
	}
	return answered{refusal}
}
