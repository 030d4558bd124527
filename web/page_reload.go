package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

// A reloadPage is the preview of a reload, or the report of one.
type reloadPage struct {
	engine.Reload
	Node    string
	Preview bool
	// Others counts the other nodes: in a preview those that live, and in a report those that were asked.
	Others int
}

// Differs reports whether the files are not what the node ran before.
func (p reloadPage) Differs() bool { return len(p.Added)+len(p.Changed)+len(p.Removed) > 0 }

func (s *Server) showReload(w http.ResponseWriter, r *http.Request) error {
	cluster, err := s.engine.Nodes(r.Context())
	if err != nil {
		return err
	}
	p := reloadPage{Preview: true, Others: max(0, len(cluster.Nodes)-1)}
	p.Reload, err = s.engine.PreviewReload(r.Context())
	return s.renderReload(w, r, p, err)
}

func (s *Server) submitReload(w http.ResponseWriter, r *http.Request) error {
	values, err := readForm(w, r)
	if err != nil {
		return err
	}
	in := reloadRequestJSON{AllNodes: values.Has("all_nodes")}
	// A load balancer may send the form to another node than made the preview.
	if meant, node := values.Get("node"), s.engine.Options().Node; meant != node && !in.AllNodes {
		return refuse(http.StatusConflict, "the preview was of the node %.64q, and this request reached %q; use that node's own address, or reload all nodes", meant, node)
	}
	var p reloadPage
	p.Reload, p.Others, err = s.reload(r, in)
	return s.renderReload(w, r, p, err)
}

// renderReload shows the files' mistakes in place, and leaves any other error to the caller.
func (s *Server) renderReload(w http.ResponseWriter, r *http.Request, p reloadPage, err error) error {
	if p.Node = s.engine.Options().Node; err == nil {
		return s.render(w, r, http.StatusOK, "reload", p)
	} else if p.Findings == nil {
		return err
	}
	if err := s.render(w, r, http.StatusUnprocessableEntity, "reload", p); err != nil {
		return err
	}
	return answered{err}
}
