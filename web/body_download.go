package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// fullSizeHeader is set on a download that has only the start of a body.
const fullSizeHeader = "Sluice-Full-Size"

// parseDownload returns the version of the body that the query asks for. For [inspect.Sent] it also returns the step.
func parseDownload(query url.Values) (version inspect.BodyVersion, step int, err error) {
	version = inspect.BodyVersion(query.Get("version"))
	if !query.Has("step") && version != inspect.Sent {
		version, err = parseVersion(string(version))
		return version, 0, err
	}
	step, err = strconv.Atoi(query.Get("step"))
	if err != nil || cmp.Or(version, inspect.Sent) != inspect.Sent {
		return "", 0, problem.Invalid("for what a step sent, give step as its index in the history, from 0, and no other version than sent")
	}
	return inspect.Sent, step, nil
}

// getBody sends a body as a download, so that a browser never runs it as a page of this site.
func (s messageServer) getBody(w http.ResponseWriter, r *http.Request) error {
	version, step, err := parseDownload(r.URL.Query())
	if err != nil {
		return err
	}
	m, err := s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	var body inspect.Content
	name := string(version)
	if version == inspect.Sent {
		name += fmt.Sprintf("-step-%d", step)
		body, err = s.as(r.Context()).SentContent(r.Context(), m, step, 0)
	} else {
		body, err = s.as(r.Context()).Content(r.Context(), m, version, 0)
	}
	if err != nil {
		return err
	}
	route.SetAuditDetail(r, "message %d, %s", m.ID, name)
	if body.IsCut() && len(body.Bytes) == 0 {
		return errs.New(errs.ErrErased, "this body of message %d was not kept, because of the queue's history settings", m.ID)
	}
	if body.IsCut() {
		name += fmt.Sprintf("-cut-to-%d-of-%d-bytes", len(body.Bytes), body.Size)
		w.Header().Set(fullSizeHeader, strconv.Itoa(int(body.Size)))
	}
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%d-%s"`, m.ID, name))
	route.Write(w, http.StatusOK, "application/octet-stream", body.Bytes)
	return nil
}
