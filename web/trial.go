package web

import (
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/sandbox/query/trial"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/preview"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

func (s messageServer) trialRoutes() []route.Route {
	const action = "try jq on a message"
	return []route.Route{
		route.Page("/messages/{id}/jq", auth.Operator, s.showTrial).Audited(action).MergingAudit(func(*http.Request) bool { return true }),
		route.Post(route.APIRoot+"/messages/{id}/jq", auth.Operator, action,
			"Runs a jq expression of up to 4KB on a message of up to 8MB, with version received or final. "+
				"It may take 2 seconds and 256MB, and the result is cut at 32KB. A node runs two at once, and a third gets 503 after 2 seconds.",
			s.postTrial),
	}
}

type trialRequest struct {
	JQ      string `json:"jq"`
	Version string `json:"version,omitempty"`
}

// trialJSON is a [trial.Response]. The result is JSON in a string, since it may be cut.
type trialJSON struct {
	Result string `json:"result,omitempty"`
	Type   string `json:"type,omitempty"`
	Cut    bool   `json:"cut,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (s messageServer) postTrial(r *http.Request, in trialRequest) (trialJSON, error) {
	version, err := parseVersion(in.Version)
	if err != nil {
		return trialJSON{}, err
	}
	m, err := s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return trialJSON{}, err
	}
	route.SetAuditDetail(r, "message %d, %s", m.ID, version)
	answer, err := s.as(r.Context()).TryJQ(r.Context(), m, version == inspect.Final, in.JQ)
	return trialJSON(answer), err
}

type trialPage struct {
	*inspect.Message
	JQ       string
	Final    bool
	Input    bodyPane
	Metadata map[string]valueJSON
	// Answer is nil until there is an expression.
	Answer *trial.Response
	Output preview.Preview
}

func (s messageServer) showTrial(w http.ResponseWriter, r *http.Request) error {
	page, err := s.newTrialPage(r)
	if r.Context().Err() != nil {
		return nil //nolint:nilerr // the browser cancels the request when the user types more, which is not a failure
	}
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "trial", page)
}

func (s messageServer) newTrialPage(r *http.Request) (page trialPage, err error) {
	version, err := parseVersion(r.URL.Query().Get("version"))
	if err != nil {
		return page, err
	}
	page.JQ = r.URL.Query().Get("jq")
	page.Final = version == inspect.Final
	if page.Message, err = s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id")); err != nil {
		return page, err
	}
	page.Metadata = metadataToJSON(page.Meta)
	if page.Final {
		page.Metadata = metadataToJSON(page.FinalMeta)
	}
	page.Input, err = s.pane(r, page.Message, version, preview.AsFormatted, preview.MaxBytes)
	if err != nil || strings.TrimSpace(page.JQ) == "" {
		return page, err
	}
	answer, err := s.as(r.Context()).TryJQ(r.Context(), page.Message, page.Final, page.JQ)
	if p, public := problem.From(err); public {
		// The error is shown as the result, so that the expression stays on the page.
		answer.Error = p.Detail
		err = nil
	}
	page.Answer = &answer
	page.Output = preview.New(preview.Body{Bytes: []byte(answer.Result), Cut: answer.Cut}, preview.AsFormatted, int(trial.MaxResult))
	return page, err
}
