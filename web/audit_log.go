package web

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// auditServer serves the audit log.
type auditServer struct{ *Server }

func (s auditServer) auditRoutes() []route.Route {
	return []route.Route{
		route.Page("/audit", auth.Administrator, s.showAudit),
		route.Get(route.APIRoot+"/audit", auth.Administrator,
			"Lists sign-ins, body views, exports and changes, newest first. "+
				"outcome is done, refused, failed or begun, and about searches the path, detail and address. "+
				"A call examines up to 5,000 entries, so follow next_cursor even after an empty page.",
			s.getAudit).
			WithQuery("user", "action", "outcome", "about", "before", "cursor", "limit"),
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
	return map[string]string{
		access.AuditDone:    "processed",
		access.AuditRefused: "delayed",
		access.AuditFailed:  "errored",
		access.AuditBegun:   "queued",
	}[e.Outcome]
}

type auditJSON struct {
	Entries    []auditEntryJSON `json:"entries"`
	NextCursor string           `json:"next_cursor,omitempty"`
}

func (s auditServer) getAudit(r *http.Request) (out auditJSON, err error) {
	query := r.URL.Query()
	l := access.AuditListing{Cursor: query.Get("cursor"), AuditFilter: account.AuditFilter{
		Actor: query.Get("user"), Action: query.Get("action"), Outcome: query.Get("outcome"), About: strings.TrimSpace(query.Get("about")),
	}}
	if l.Limit, err = route.ParseLimit(query.Get("limit")); err != nil {
		return out, err
	}
	if before := query.Get("before"); before != "" {
		layout := time.RFC3339
		if len(before) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		if l.Before, err = time.Parse(layout, before); err != nil {
			return out, problem.Invalid(`"before" is a date such as 2026-03-01, or a time in RFC 3339, not %.64q`, before)
		}
	}
	entries, cursor, err := s.accounts.Audit(r.Context(), l)
	return auditJSON{route.Map(entries, func(e account.AuditEntry) auditEntryJSON {
		return auditEntryJSON{
			At:      e.At.UTC(),
			User:    e.Actor,
			Token:   e.Token,
			Address: e.Address,
			Action:  e.Action,
			Path:    e.Path,
			Detail:  e.Detail,
			Outcome: e.Outcome,
		}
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

func (s auditServer) showAudit(w http.ResponseWriter, r *http.Request) (err error) {
	p := auditPage{Query: r.URL.Query(), Outcomes: access.AuditOutcomes(), Days: int64(s.node.Options().AuditRetention / (24 * time.Hour))}
	if p.auditJSON, err = s.getAudit(r); err != nil {
		return err
	}
	if p.Actions, err = s.accounts.AuditActions(r.Context()); err != nil {
		return err
	}
	p.Newest, p.Older = otherPages(r, p.NextCursor)
	return s.render(w, r, http.StatusOK, "audit", p)
}

// otherPages returns the URLs of a log's first page and next page. Each is empty if there is no such page to go
// to.
func otherPages(r *http.Request, next string) (newest, older string) {
	query := r.URL.Query()
	if query.Has("cursor") {
		query.Del("cursor")
		newest = r.URL.Path + "?" + query.Encode()
	}
	query.Set("cursor", next)
	if next != "" {
		older = r.URL.Path + "?" + query.Encode()
	}
	return newest, older
}
