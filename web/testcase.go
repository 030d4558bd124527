package web

import (
	"mime"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
)

const yamlType = "application/yaml"

func (s *Server) testCaseRoutes() []route {
	const action = "download a test case"
	return []route{
		page("/messages/{id}/test", operator, s.showTestCase).audited("view a test case"),
		page("/messages/{id}/test.yaml", operator, s.getTestCase).audited(action),
		raw(http.MethodGet, apiRoot+"/messages/{id}/test.yaml", operator, "Gives a message as a file for sluice test.", s.getTestCase).
			audited(action).gives(http.StatusOK, content{media: yamlType}),
	}
}

type testCasePage struct {
	*engine.TestCase
	Preview preview
}

func (s *Server) showTestCase(w http.ResponseWriter, r *http.Request) error {
	c, err := s.engine.TestCase(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "test-case", testCasePage{c, newPreview(c.Text, false, asText, maxPreview)})
}

func (s *Server) getTestCase(w http.ResponseWriter, r *http.Request) error {
	c, err := s.engine.TestCase(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": c.FileName}))
	write(w, http.StatusOK, yamlType, c.Text)
	return nil
}
