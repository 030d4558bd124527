package web

import (
	"mime"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/preview"
	"github.com/sluice-engine/sluice/web/route"
)

const yamlType = "application/yaml"

func (s messageServer) testCaseRoutes() []route.Route {
	const action = "download a test case"
	return []route.Route{
		route.Page("/messages/{id}/test", auth.Operator, s.showTestCase).Audited("view a test case"),
		route.Page("/messages/{id}/test.yaml", auth.Operator, s.getTestCase).Audited(action),
		route.Raw(http.MethodGet, route.APIRoot+"/messages/{id}/test.yaml", auth.Operator,
			"Gives a message as a file for sluice test. It has the recorded outcome, requests and HTTP replies; add query rows and "+
				"other reply headers yourself. A body that would take the file over 1MB is referred to as a separate file.",
			s.getTestCase).
			Audited(action).Returns(http.StatusOK, route.Content{MediaType: yamlType}),
	}
}

type testCasePage struct {
	*inspect.TestCase
	Preview preview.Preview
}

func (s messageServer) showTestCase(w http.ResponseWriter, r *http.Request) error {
	c, err := s.as(r.Context()).TestCase(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "test-case", testCasePage{c, preview.New(preview.Body{Bytes: c.Text}, preview.AsText, preview.MaxBytes)})
}

func (s messageServer) getTestCase(w http.ResponseWriter, r *http.Request) error {
	c, err := s.as(r.Context()).TestCase(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": c.FileName}))
	route.Write(w, http.StatusOK, yamlType, c.Text)
	return nil
}
