package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// mergedDetail is the detail of an action's entry that also covers later requests.
const mergedDetail = "and any more like it in the next 10 minutes"

// auditState is what a server remembers in order to merge and limit audit entries.
type auditState struct {
	// routes has each route by its [routeName]. It does not change after the routes are mounted.
	routes map[string]route.Route
	// begun has the merged actions that have had an entry recently.
	begun    auth.RecentSet
	refusals refusalLimit
}

func auditEntry(r *http.Request, action, detail, outcome string) account.AuditEntry {
	who := auth.CallerOf(r)
	return account.AuditEntry{
		Actor:   who.Name,
		Token:   who.TokenName,
		Address: auth.ClientAddress(r).String(),
		Action:  action,
		Path:    r.URL.Path,
		Detail:  detail,
		Outcome: outcome,
	}
}

// auditKey is equal for entries that may be merged. more has whatever else must be equal.
func auditKey(e account.AuditEntry, more ...string) auth.Fingerprint {
	return auth.Digest(fmt.Sprintf("%q %q", []string{e.Actor, e.Token, e.Address, e.Action, e.Path, e.Detail, e.Outcome}, more))
}

// outcomeOf returns the audit outcome of an error. The error's text is not recorded, because it may quote a body.
func outcomeOf(err error) string {
	if err == nil {
		return access.AuditDone
	}
	p, _ := problem.From(err)
	return outcomeOfStatus(p.Status)
}

func outcomeOfStatus(status int) string {
	switch {
	case status < http.StatusBadRequest:
		return access.AuditDone
	case status < http.StatusInternalServerError:
		return access.AuditRefused
	}
	return access.AuditFailed
}

// namedMessage returns the id of the message in a request's path, or 0.
func namedMessage(r *http.Request, rt route.Route) int64 {
	if !strings.Contains(rt.Pattern, "/messages/{id}") {
		return 0
	}
	return cursor.ParseID(chi.URLParam(r, "id"))
}

// withAudit returns a route's handler with auditing.
//
// A route with an action gets its entry before the handler runs, so nothing is changed without one. Any other route
// gets one only if it shows or searches messages. Either way, the messages are stored before the response is sent.
func (s *Server) withAudit(rt route.Route) route.Handler {
	if s.audits.routes == nil {
		s.audits.routes = map[string]route.Route{}
	}
	s.audits.routes[rt.Method+" "+rt.Pattern] = rt
	if rt.MinRole == auth.Anyone && rt.Action == "" {
		return rt.Serve
	}
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		a := &auditedRequest{server: s, route: rt, notes: new(audit.Notes)}
		a.request = r.WithContext(audit.WithNotes(r.Context(), a.notes))
		if err := a.begin(); err != nil {
			return err
		}
		// A handler that aborts its response panics, so the outcome is stored in a deferred call.
		outcome := access.AuditFailed
		defer func() { a.conclude(outcome) }()

		response := &auditedResponse{ResponseWriter: w, audited: a}
		err = response.finish(rt.Serve(response, a.request))
		outcome = outcomeOf(err)
		if rt.Action == "" && errors.Is(err, errs.ErrForbidden) {
			return s.auditRefusal(r, err)
		}
		return err
	}
}

// An auditedRequest stores the audit entry of one request.
type auditedRequest struct {
	server  *Server
	route   route.Route
	request *http.Request
	notes   *audit.Notes
	// merges says that the request is an action whose repeats share an entry.
	merges bool
	// recorded says that a shared entry covers the request.
	recorded bool
}

func (a *auditedRequest) hasOwnEntry() bool { return a.notes.Position.ID != 0 }

// begin stores the entry of an action, unless the action is a repeat that will share an earlier entry.
func (a *auditedRequest) begin() (err error) {
	if a.route.Action == "" {
		return nil
	}
	r := a.request
	entry := auditEntry(r, a.route.Action, "", access.AuditBegun)
	begun := &a.server.audits.begun
	a.merges = a.route.MergeAudit != nil && a.route.MergeAudit(r)
	if a.merges && begun.Has(auditKey(entry)) {
		return nil
	}
	a.notes.Position, err = a.server.accounts.Begin(r.Context(), entry, namedMessage(r, a.route))
	if err != nil {
		return err
	}
	if a.merges {
		begun.Add(auditKey(entry))
	}
	a.notes.Store = func() { a.storeChanges(access.AuditBegun) }
	return nil
}

// entry returns the request's entry, as far as its notes tell.
func (a *auditedRequest) entry(outcome string) account.AuditEntry {
	notes := a.notes.Summary()
	e := auditEntry(a.request, a.route.Action, notes.Detail, outcome)
	if e.Action == "" {
		e.Action, e.Detail = describeView(a.request, a.route, notes)
	}
	if a.merges && (e.Detail == "" || outcome == access.AuditDone) {
		e.Detail = mergedDetail
	}
	if outcome == access.AuditDone && notes.NoChange != "" {
		e.Outcome = access.AuditUnchanged
		e.Detail = strings.TrimPrefix(e.Detail+"; "+notes.NoChange, "; ")
	}
	return e
}

// sharedKey returns the key of the shared entry e. Searches for different texts do not share one.
func (a *auditedRequest) sharedKey(e account.AuditEntry) auth.Fingerprint {
	if f := a.notes.Summary().Search; f != nil {
		return auditKey(e, string(f.Contains), f.Reason, f.Cause)
	}
	return auditKey(e)
}

// store adds messages to the request's entry. It stores a shared entry first if necessary.
func (a *auditedRequest) store(ctx context.Context, outcome string, messages account.MessageUses) error {
	s := a.server
	if a.hasOwnEntry() {
		return s.accounts.Extend(ctx, a.notes.Position, messages)
	}
	e := a.entry(outcome)
	err := s.node.SharedAudit.Record(ctx, a.sharedKey(e), e, messages)
	a.recorded = a.recorded || err == nil
	return err
}

// storeShown stores what a response is about to disclose. If it fails, the response must not be sent.
func (a *auditedRequest) storeShown(outcome string, use account.Use) error {
	if a.route.Action == "" {
		// A page with an error still shows messages. The refusal of a role has an entry of its own.
		outcome = access.AuditDone
	}
	messages := account.MessageUses{use: a.notes.Take(account.Seen)}
	notes := a.notes.Summary()
	lacksEntry := !a.hasOwnEntry() && !a.recorded
	if messages.Discloses() || lacksEntry && (notes.Search != nil || notes.Quotes) {
		return a.store(a.request.Context(), outcome, messages)
	}
	return nil
}

// storeChanges stores the changes that were noted. They have been made, so a failure is only logged, and the next
// call tries again.
func (a *auditedRequest) storeChanges(outcome string) {
	messages := account.MessageUses{}
	for _, use := range []account.Use{account.Changed, account.Created, account.Copied} {
		if ids := a.notes.Take(use); len(ids) > 0 {
			messages[use] = ids
		}
	}
	lacksEntry := a.merges && !a.hasOwnEntry() && !a.recorded
	if len(messages) == 0 && !lacksEntry {
		return
	}
	err := a.store(context.WithoutCancel(a.request.Context()), outcome, messages)
	if err == nil {
		return
	}
	a.warn("an entry of the audit log lacks the messages that were changed", outcome, err)
	for use, ids := range messages {
		a.notes.Add(use, ids...)
	}
}

// conclude stores the outcome, after the handler has ended.
func (a *auditedRequest) conclude(outcome string) {
	a.storeChanges(outcome)
	if !a.hasOwnEntry() {
		return
	}
	e := a.entry(outcome)
	if err := a.server.accounts.Conclude(a.request.Context(), a.notes.Position, e.Detail, e.Outcome); err != nil {
		a.warn("an entry of the audit log lacks its outcome", e.Outcome, err)
		return
	}
	if a.merges {
		a.server.node.SharedAudit.Share(a.sharedKey(e), a.notes.Position)
	}
}

func (a *auditedRequest) warn(text, outcome string, err error) {
	a.server.log.Warn(text, "action", a.route.Action, "by", auth.CallerOf(a.request).Name, "outcome", outcome, "error", err)
}

// describeView returns the action and the detail for a route that has no action of its own.
func describeView(r *http.Request, rt route.Route, notes audit.Summary) (action, detail string) {
	switch pattern := strings.TrimPrefix(rt.Pattern, route.APIRoot); {
	case notes.Search != nil && len(notes.Search.Contains) > 0:
		return "search bodies", describeSearch(*notes.Search)
	case notes.Search != nil:
		return "search reasons", describeSearch(*notes.Search)
	case pattern == "/messages/{id}":
		return "view a message", "message " + chi.URLParam(r, "id")
	case pattern == "/traces/{id}":
		return "view a trace", "trace " + chi.URLParam(r, "id")
	case pattern == "/search":
		return "search messages", ""
	case pattern == queuePattern, pattern == queuePattern+"/messages":
		return "list messages", ""
	case isAPI(r):
		return "read from the API", ""
	}
	return "view a page", ""
}

// describeSearch leaves out the filter's times. An age gives another time at each refresh, which would make a new entry.
func describeSearch(f record.Filter) string {
	f.Since = time.Time{}
	f.Until = time.Time{}
	return describeSelection(f, nil)
}
