package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// rangesShown is how many ranges of ids the console shows for each use of an entry.
const rangesShown = 6

// auditServer serves the audit log.
type auditServer struct{ *Server }

// auditParameters returns the names of the query parameters that [parseAuditFilter] reads, followed by more.
func auditParameters(more ...string) []string {
	return append([]string{"message", "user", "action", "outcome", "address", "about", "since", "until", "before"}, more...)
}

func (s auditServer) auditRoutes() []route.Route {
	const action = "download the audit log"
	return []route.Route{
		route.Page("/audit", auth.Administrator, s.showAudit),
		route.Page("/audit/export", auth.Administrator, s.exportAuditLog).Audited(action),
		route.Get(route.APIRoot+"/audit", auth.Administrator,
			"Lists sign-ins, views, exports and changes, newest first, each with its first message ids. "+
				"message=ID gives everyone who saw, exported or changed that message, and about searches the path and detail. "+
				"A call examines up to 5,000 entries, so follow next_cursor even after an empty page.",
			s.getAudit).
			WithQuery(auditParameters("cursor", "limit")...),
		route.Raw(http.MethodGet, route.APIRoot+"/audit/export", auth.Administrator,
			"Gives every matching entry of the audit log as CSV, newest first, with all of its message ids.", s.exportAuditLog).
			Audited(action).WithQuery(auditParameters()...).Returns(http.StatusOK, route.Content{MediaType: "text/csv"}),
	}
}

type auditEntryJSON struct {
	At       time.Time           `json:"at"`
	LastAt   time.Time           `json:"last_at,omitzero"`
	User     string              `json:"user"`
	Token    string              `json:"token,omitempty"`
	Address  string              `json:"address"`
	Action   string              `json:"action"`
	Path     string              `json:"path"`
	Detail   string              `json:"detail"`
	Outcome  string              `json:"outcome"`
	Messages []auditMessagesJSON `json:"messages"`
	// Uses are those of the message that the filter names.
	Uses []account.Use `json:"uses,omitempty"`
}

type auditMessagesJSON struct {
	Use   account.Use `json:"use"`
	Count int64       `json:"count"`
	// Ranges has the first ids, and Unlisted counts the others.
	Ranges   []idRangeJSON `json:"ranges"`
	Unlisted int64         `json:"unlisted,omitempty"`

	ranges []account.IDRange
}

type idRangeJSON struct {
	First string `json:"first"`
	Last  string `json:"last"`
}

func auditEntryToJSON(e access.AuditListed) auditEntryJSON {
	return auditEntryJSON{
		At:       e.At.UTC(),
		LastAt:   e.LastAt.UTC(),
		User:     e.Actor,
		Token:    e.Token,
		Address:  e.Address,
		Action:   e.Action,
		Path:     e.Path,
		Detail:   e.Detail,
		Outcome:  e.Outcome,
		Messages: route.Map(e.Messages, auditMessagesToJSON),
		Uses:     e.Uses,
	}
}

func auditMessagesToJSON(m account.AuditMessages) auditMessagesJSON {
	ranges := route.Map(m.Ranges, func(r account.IDRange) idRangeJSON { return idRangeJSON{formatID(r.First), formatID(r.Last)} })
	return auditMessagesJSON{Use: m.Use, Count: m.Count, Ranges: ranges, Unlisted: m.Count - account.CountIDs(m.Ranges), ranges: m.Ranges}
}

// Shown returns the ranges that the console lists.
func (m auditMessagesJSON) Shown() []account.IDRange {
	return m.ranges[:min(len(m.ranges), rangesShown)]
}

// Hidden counts the messages that the console does not list.
func (m auditMessagesJSON) Hidden() int64 { return m.Count - account.CountIDs(m.Shown()) }

// Tone is the state whose colour the outcome takes.
func (e auditEntryJSON) Tone() string {
	return map[string]string{
		access.AuditDone:      "processed",
		access.AuditUnchanged: "filtered",
		access.AuditRefused:   "delayed",
		access.AuditFailed:    "errored",
		access.AuditBegun:     "queued",
	}[e.Outcome]
}

type auditJSON struct {
	Entries    []auditEntryJSON `json:"entries"`
	NextCursor string           `json:"next_cursor,omitempty"`
}

func parseAuditFilter(query url.Values) (l access.AuditListing, err error) {
	get := func(name string) string { return strings.TrimSpace(query.Get(name)) }
	l.Actor = get("user")
	l.Action = get("action")
	l.Outcome = get("outcome")
	l.Address = get("address")
	l.About = get("about")
	if err := l.SetMessage(get("message")); err != nil {
		return l, err
	}
	period, err := parseFilter(url.Values{"since": {get("since")}, "until": {get("until")}})
	if err != nil {
		return l, err
	}
	before, err := parseTime("before", get("before"))
	if !before.IsZero() && !period.Until.IsZero() {
		return l, problem.Invalid(`give "until" or "before", not both`)
	}
	l.Since = period.Since
	l.Until = cmp.Or(period.Until, before)
	return l, err
}

func (s auditServer) getAudit(r *http.Request) (out auditJSON, err error) {
	query := r.URL.Query()
	l, err := parseAuditFilter(query)
	if err != nil {
		return out, err
	}
	l.Cursor = query.Get("cursor")
	l.Limit, err = route.ParseLimit(query.Get("limit"))
	if err != nil {
		return out, err
	}
	s.flushSends(r)
	entries, cursor, err := s.accounts.Audit(r.Context(), l)
	return auditJSON{route.Map(entries, auditEntryToJSON), cursor}, err
}

// flushSends stores the ids of this node's latest sends, so that a reader finds them at once.
func (s auditServer) flushSends(r *http.Request) {
	if err := s.node.SharedAudit.Flush(r.Context()); err != nil {
		s.log.Warn("the audit log does not have the ids of the latest sends yet", "error", err)
	}
}

type auditPage struct {
	auditJSON
	Query             url.Values
	Actions, Outcomes []string
	Days              int64
	// Problem says what is wrong with the filter.
	Problem string
	// Newest and Older are the addresses of other pages, if there are any.
	Newest, Older string
}

// Download returns the address of all entries that match the filter.
func (p auditPage) Download() string {
	return (&url.URL{Path: "/audit/export", RawQuery: without(p.Query, "cursor", "limit").Encode()}).String()
}

func (s auditServer) showAudit(w http.ResponseWriter, r *http.Request) (err error) {
	p := auditPage{Query: r.URL.Query(), Outcomes: access.AuditOutcomes(), Days: int64(s.node.Options().AuditRetention / (24 * time.Hour))}
	p.Actions, err = s.accounts.AuditActions(r.Context())
	if err != nil {
		return err
	}
	if action := p.Query.Get("action"); action != "" && !slices.Contains(p.Actions, action) {
		p.Actions = append(p.Actions, action)
	}
	p.auditJSON, err = s.getAudit(r)
	if err == nil {
		p.Newest, p.Older = otherPages(r, p.NextCursor)
		return s.render(w, r, http.StatusOK, "audit", p)
	}
	refusal, _ := problem.From(err)
	if refusal.Status != http.StatusBadRequest {
		return err
	}
	p.Problem = refusal.Detail
	return s.render(w, r, refusal.Status, "audit", p)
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
