package web

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

func (s *Server) auditRoutes() []route {
	return []route{
		page("/audit", administrator, s.showAudit),
		get(apiRoot+"/audit", administrator, "Lists who signed in, viewed a body, exported or changed anything, the newest first.", s.getAudit).
			with("user", "action", "outcome", "about", "before", "cursor", "limit"),
	}
}

type auditEntryJSON struct {
	At      time.Time `json:"at"`
	User    string    `json:"user"`
	Token   string    `json:"token,omitempty"`
	Address string    `json:"address"`
	Action  string    `json:"action"`
	Path    string    `json:"path"`
	Detail  string    `json:"detail"`
	Outcome string    `json:"outcome"`
}

// Tone is the state whose colour the outcome takes.
func (e auditEntryJSON) Tone() string {
	return map[string]string{engine.AuditDone: "processed", engine.AuditRefused: "delayed", engine.AuditFailed: "errored", engine.AuditBegun: "queued"}[e.Outcome]
}

type auditJSON struct {
	Entries    []auditEntryJSON `json:"entries"`
	NextCursor string           `json:"next_cursor,omitempty"`
}

func (s *Server) getAudit(r *http.Request) (out auditJSON, err error) {
	query := r.URL.Query()
	l := engine.AuditListing{Cursor: query.Get("cursor"), AuditFilter: repository.AuditFilter{
		Actor: query.Get("user"), Action: query.Get("action"), Outcome: query.Get("outcome"), About: strings.TrimSpace(query.Get("about")),
	}}
	if l.Limit, err = parseLimit(query.Get("limit")); err != nil {
		return out, err
	}
	if before := query.Get("before"); before != "" {
		layout := time.RFC3339
		if len(before) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		if l.Before, err = time.Parse(layout, before); err != nil {
			return out, invalid(`"before" is a date such as 2026-03-01, or a time in RFC 3339, not %.64q`, before)
		}
	}
	entries, cursor, err := s.accounts.Audit(r.Context(), l)
	return auditJSON{each(entries, func(e repository.AuditEntry) auditEntryJSON {
		return auditEntryJSON{e.At.UTC(), e.Actor, e.Token, e.Address, e.Action, e.Path, e.Detail, e.Outcome}
	}), cursor}, err
}

type auditPage struct {
	auditJSON
	Query             url.Values
	Actions, Outcomes []string
	Days              int64
	// Newest and Older are the addresses of other pages, if there are any.
	Newest, Older string
}

func (s *Server) showAudit(w http.ResponseWriter, r *http.Request) (err error) {
	p := auditPage{Query: r.URL.Query(), Outcomes: engine.AuditOutcomes(), Days: int64(s.engine.Options().AuditRetention / (24 * time.Hour))}
	if p.auditJSON, err = s.getAudit(r); err != nil {
		return err
	}
	if p.Actions, err = s.accounts.AuditActions(r.Context()); err != nil {
		return err
	}
	p.Newest, p.Older = otherPages(r, p.NextCursor)
	return s.render(w, r, http.StatusOK, "audit", p)
}

// otherPages returns the addresses of a log's first page and of its next, where those are not this one.
func otherPages(r *http.Request, next string) (newest, older string) {
	query := r.URL.Query()
	if query.Has("cursor") {
		query.Del("cursor")
		newest = r.URL.Path + "?" + query.Encode()
	}
	if query.Set("cursor", next); next != "" {
		older = r.URL.Path + "?" + query.Encode()
	}
	return newest, older
}
