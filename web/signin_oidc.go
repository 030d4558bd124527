package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/internal/sso"
	"github.com/sluice-engine/sluice/repository"
)

// OIDCCallback is the path to which an OIDC provider sends a browser back.
const OIDCCallback = "/sign-in/oidc/callback"

const (
	visitCookie = "oidc"
	visitLife   = 10 * time.Minute
	// maxNext keeps the cookie within what browsers store.
	maxNext = 1000
)

var errNoProvider = refuse(http.StatusNotFound, "this server has no OIDC provider")

// leaveForProvider keeps the visit in a cookie, so any node can finish it and none holds anything for a stranger.
func (s *Server) leaveForProvider(w http.ResponseWriter, r *http.Request) error {
	if s.oidc == nil {
		return errNoProvider
	}
	next := localPath(r.URL.Query().Get("next"))
	if len(next) > maxNext {
		next = "/"
	}
	address, visit, err := s.oidc.Begin(r.Context())
	if err != nil {
		p := s.forStranger(err)
		return s.drawSignIn(w, r, p.Status, signInPage{Next: next, Refusal: p.Detail})
	}
	setCookie(w, r, visitCookie, url.Values{"state": {visit.State}, "nonce": {visit.Nonce}, "verifier": {visit.Verifier}, "next": {next}}.Encode(), visitLife)
	return redirect(w, address)
}

func (s *Server) signInByProvider(w http.ResponseWriter, r *http.Request) error {
	if s.oidc == nil {
		return errNoProvider
	}
	kept, _ := url.ParseQuery(readCookie(r, visitCookie)) // a damaged cookie fails the check of its state
	visit, answer := sso.Visit{State: kept.Get("state"), Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier")}, r.URL.Query()
	setCookie(w, r, visitCookie, "", -time.Second)
	return s.signIn(w, r, signInPage{Next: localPath(kept.Get("next"))}, "with OIDC", func() (user repository.Account, err error) {
		switch {
		case !sameToken(answer.Get("state"), visit.State):
			return user, refuse(http.StatusForbidden, "that sign-in was not begun in this browser, or took too long; try again")
		case answer.Has("error"):
			return user, refuse(http.StatusForbidden, "the provider did not sign you in: %.64q", answer.Get("error"))
		}
		who, err := s.oidc.Finish(r.Context(), visit, answer.Get("code"))
		if err != nil {
			return user, err
		}
		if user, err = s.accounts.Admit(r.Context(), who.Subject, who.Name, who.Role); user.Name == "" {
			// The audit log must not take a stranger for the user whose name they bear.
			user.Name = repository.Label("oidc:" + who.Name)
		}
		return user, err
	})
}
