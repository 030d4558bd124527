package web

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// fullSizeHeader is set on a download that has only the start of a body.
const fullSizeHeader = "Sluice-Full-Size"

// download returns the body that the query asks for, and a name for it.
func (s messageServer) download(r *http.Request, m *inspect.Message) (c inspect.Content, name string, err error) {
	query := r.URL.Query()
	version := inspect.BodyVersion(query.Get("version"))
	if !query.Has("step") && version != inspect.Sent {
		version, err = parseVersion(string(version))
		if err != nil {
			return c, "", err
		}
		c, err = s.as(r.Context()).Content(r.Context(), m, version, 0)
		return c, string(version), err
	}
	step, err := strconv.Atoi(query.Get("step"))
	if err != nil || cmp.Or(version, inspect.Sent) != inspect.Sent {
		return c, "", problem.Invalid("for what a step sent, give step as its index in the history, from 0, and no other version than sent")
	}
	c, err = s.as(r.Context()).SentContent(r.Context(), m, step, 0)
	return c, fmt.Sprintf("sent-step-%d", step), err
}

// getBody sends a body as a download, so that a browser never runs it as a page of this site.
func (s messageServer) getBody(w http.ResponseWriter, r *http.Request) error {
	m, err := s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	body, name, err := s.download(r, m)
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
