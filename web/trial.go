package web

import (
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/query/trial"
)

func (s *Server) trialRoutes() []route {
	const action = "try jq on a message"
	return []route{
		page("/messages/{id}/jq", operator, s.showTrial).audited(action).folding(func(*http.Request) bool { return true }),
		post(apiRoot+"/messages/{id}/jq", operator, action, "Tries a jq expression on a message, as received or final.", s.postTrial),
	}
}

type trialRequest struct {
	JQ      string `json:"jq"`
	Version string `json:"version,omitempty"`
}

// trialJSON is a [trial.Answer]. The result is JSON in a string, since it may be cut.
type trialJSON struct {
	Result string `json:"result,omitempty"`
	Type   string `json:"type,omitempty"`
	Cut    bool   `json:"cut,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (s *Server) postTrial(r *http.Request, in trialRequest) (trialJSON, error) {
	version, err := parseVersion(in.Version)
	if err != nil {
		return trialJSON{}, err
	}
	m, err := s.engine.Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return trialJSON{}, err
	}
	detail(r, "message %d, %s", m.ID, version)
	answer, err := s.engine.TryJQ(r.Context(), m, version == engine.Final, in.JQ)
	return trialJSON(answer), err
}

type trialPage struct {
	*engine.Message
	JQ       string
	Final    bool
	Input    bodyPane
	Metadata map[string]valueJSON
	// Answer is nil until there is an expression.
	Answer *trial.Answer
	Output preview
}

func (s *Server) showTrial(w http.ResponseWriter, r *http.Request) error {
	page, err := s.newTrialPage(r)
	if r.Context().Err() != nil {
		return nil //nolint:nilerr // the reader has typed on, which is no failure for the audit log
	}
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "trial", page)
}

func (s *Server) newTrialPage(r *http.Request) (page trialPage, err error) {
	version, err := parseVersion(r.URL.Query().Get("version"))
	if err != nil {
		return page, err
	}
	page.JQ, page.Final = r.URL.Query().Get("jq"), version == engine.Final
	if page.Message, err = s.engine.Message(r.Context(), chi.URLParam(r, "id")); err != nil {
		return page, err
	}
	if page.Metadata = metadataToJSON(page.Meta); page.Final {
		page.Metadata = metadataToJSON(page.FinalMeta)
	}
	if page.Input, err = s.pane(r, page.Message, version, asFormatted, maxPreview); err != nil || strings.TrimSpace(page.JQ) == "" {
		return page, err
	}
	answer, err := s.engine.TryJQ(r.Context(), page.Message, page.Final, page.JQ)
	if p, worded := asProblem(err); worded {
		// A refusal takes the result's place, so that what was typed stays on the page.
		answer.Error, err = p.Detail, nil
	}
	page.Answer, page.Output = &answer, newPreview([]byte(answer.Result), answer.Cut, asFormatted, int(trial.MaxResult))
	return page, err
}
