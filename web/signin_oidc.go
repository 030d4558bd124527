package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// OIDCCallback is the path to which an OIDC provider sends a browser back.
const OIDCCallback = "/sign-in/oidc/callback"

const (
	flowCookie   = "oidc"
	flowLifetime = 10 * time.Minute
	// maxNext keeps the cookie within what browsers store.
	maxNext = 1000
)

var errNoProvider = problem.New(http.StatusNotFound, "this server has no OIDC provider")

// redirectToProvider stores the flow in a cookie. So any node can finish it, and no node keeps state for an
// unknown caller.
func (s signInServer) redirectToProvider(w http.ResponseWriter, r *http.Request) error {
	if s.oidc == nil {
		return errNoProvider
	}
	next := route.LocalPath(r.URL.Query().Get("next"))
	if len(next) > maxNext {
		next = "/"
	}
	address, flow, err := s.oidc.Begin(r.Context())
	if err != nil {
		p := s.signInProblem(err)
		return s.renderSignIn(w, r, p.Status, signInPage{Next: next, Refusal: p.Detail})
	}
	auth.SetCookie(w, r, flowCookie,
		url.Values{"state": {flow.State}, "nonce": {flow.Nonce}, "verifier": {flow.Verifier}, "next": {next}}.Encode(), flowLifetime)
	return route.Redirect(w, address)
}

func (s signInServer) signInByProvider(w http.ResponseWriter, r *http.Request) error {
	if s.oidc == nil {
		return errNoProvider
	}
	cookie, _ := url.ParseQuery(auth.ReadCookie(r, flowCookie)) // a damaged cookie fails the check of its state
	flow := sso.Flow{State: cookie.Get("state"), Nonce: cookie.Get("nonce"), Verifier: cookie.Get("verifier")}
	response := r.URL.Query()
	auth.SetCookie(w, r, flowCookie, "", -time.Second)
	return s.signIn(w, r, signInPage{Next: route.LocalPath(cookie.Get("next"))}, "with OIDC", func() (user account.User, err error) {
		switch {
		case !auth.SameToken(response.Get("state"), flow.State):
			return user, problem.New(http.StatusForbidden, "that sign-in was not started in this browser, or took too long; try again")
		case response.Has("error"):
			return user, problem.New(http.StatusForbidden, "the provider did not sign you in: %.64q", response.Get("error"))
		}
		who, err := s.oidc.Finish(r.Context(), flow, response.Get("code"))
		if err != nil {
			return user, err
		}
		user, err = s.accounts.Admit(r.Context(), who.Subject, who.Name, who.Role)
		if user.Name == "" {
			// The prefix keeps the audit log from confusing this person with a user of the same name.
			user.Name = record.IndexText("oidc:" + who.Name)
		}
		return user, err
	})
}
