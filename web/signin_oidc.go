package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/proxy"
	"github.com/sluice-engine/sluice/web/route"
)

// OIDCCallback is the path to which an OIDC provider sends a browser back.
const OIDCCallback = "/sign-in/oidc/callback"

// maxNext keeps the cookie of a flow within what browsers store.
const maxNext = 1000

var errNoProvider = problem.New(http.StatusNotFound, "this server has no OIDC provider")

var errSuspended = problem.New(http.StatusUnauthorized,
	"the OIDC provider gave this token's owner no role at their last sign-in; the token works again once they sign in with one")

// callbackURL returns the configured URL of the callback, or else the one at the address that the browser has used.
// A forged host gains nothing, since the provider accepts only registered URLs. The request that it returns counts as
// HTTPS if the URL does, so that its cookies are Secure behind any proxy.
func (s signInServer) callbackURL(r *http.Request) (string, *http.Request) {
	client := proxy.ClientOf(r)
	own := url.URL{Scheme: "http", Host: r.Host, Path: string(s.basePath) + OIDCCallback}
	if client.HTTPS {
		own.Scheme = "https"
	}
	callback := cmp.Or(s.oidc.RedirectURL(), own.String())
	client.HTTPS = client.HTTPS || strings.HasPrefix(callback, "https://")
	return callback, proxy.WithClient(r, client)
}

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
	callback, r := s.callbackURL(r)
	address, flow, err := s.oidc.Begin(r.Context(), callback)
	if err != nil {
		p := s.signInProblem(err)
		return s.renderSignIn(w, r, p.Status, signInPage{Next: next, Refusal: p.Detail})
	}
	stored := url.Values{"state": {flow.State}, "nonce": {flow.Nonce}, "verifier": {flow.Verifier}, "next": {next}}
	auth.StoreFlow(w, r, flow.State, stored.Encode())
	return route.Redirect(w, address)
}

func (s signInServer) signInByProvider(w http.ResponseWriter, r *http.Request) error {
	if s.oidc == nil {
		return errNoProvider
	}
	const how = "with OIDC"
	callback, r := s.callbackURL(r)
	state := r.URL.Query().Get("state")
	stored, _ := url.ParseQuery(auth.TakeFlow(w, r, state)) // a damaged cookie fails the check of its state
	flow := sso.Flow{State: stored.Get("state"), Nonce: stored.Get("nonce"), Verifier: stored.Get("verifier")}
	page := signInPage{Next: route.LocalPath(stored.Get("next"))}
	if flow.State == "" && s.hasSession(r) {
		// The Back button has led here again.
		return route.Redirect(w, "/")
	}
	who, err := s.finishFlow(r, flow, callback)
	if err != nil {
		return s.refuseCode(w, r, page, how, account.User{}, err)
	}
	user, err := s.admitIdentity(r, who)
	if user.Name == "" {
		// The prefix keeps the audit log from confusing this person with a user of the same name.
		user.Name = record.IndexText("oidc:" + who.Names[0])
	}
	err = s.recordSignIn(w, r, how, user, err)
	return s.answerSignIn(w, r, page, err)
}

// finishFlow checks the provider's response in r, and returns whom it has authenticated.
func (s signInServer) finishFlow(r *http.Request, flow sso.Flow, callback string) (sso.Identity, error) {
	response := r.URL.Query()
	if !auth.SameToken(response.Get("state"), flow.State) {
		return sso.Identity{}, problem.New(http.StatusForbidden,
			"that sign-in was not started in this browser at this address, or took too long; try again")
	}
	if response.Has("error") {
		cause := fmt.Sprintf("%.64q", response.Get("error"))
		if description := response.Get("error_description"); description != "" {
			cause += fmt.Sprintf(" (%.500s)", description)
		}
		return sso.Identity{}, problem.New(http.StatusForbidden, "the provider did not sign you in: %s", cause)
	}
	return s.oidc.Finish(r.Context(), flow, callback, response.Get("code"))
}

// admitIdentity returns the user for an identity. If it has no role, the error says why.
func (s signInServer) admitIdentity(r *http.Request, who sso.Identity) (user account.User, err error) {
	if who.UserInfoError != nil {
		s.log.Warn("a sign-in lacks the provider's userinfo", "name", who.Names[0], "error", who.UserInfoError)
	}
	if who.Role != "" {
		return s.accounts.Admit(r.Context(), who.Subject, who.Names, who.Role)
	}
	s.log.Warn("the OIDC provider gives a user no role", "name", who.Names[0], "cause", who.WhyNoRole)
	if !who.RoleUnknown {
		user, err = s.accounts.Suspend(r.Context(), who.Subject)
		if err != nil {
			return user, err
		}
	}
	return user, problem.New(http.StatusForbidden, "the provider gives %.100s no role in Sluice: %s", who.Names[0], who.WhyNoRole)
}
