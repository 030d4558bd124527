package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const setupLifetime = time.Hour

// SetupPath returns a path with a fresh code at which someone can make
// themselves the first administrator. It works once, within an hour.
func (s *Server) SetupPath() string { return "/setup/" + s.setups.Issue(setupLifetime) }

type setupPage struct{ Name, Refusal string }

func (s signInServer) showSetup(w http.ResponseWriter, r *http.Request) error {
	if !s.setups.Valid(chi.URLParam(r, "code")) {
		return s.renderSignIn(w, r, http.StatusForbidden, signInPage{Next: "/", Refusal: staleLink})
	}
	return s.render(w, r, http.StatusOK, "setup", setupPage{})
}

func (s signInServer) setUp(w http.ResponseWriter, r *http.Request) error {
	code := chi.URLParam(r, "code")
	if !s.setups.Valid(code) {
		return s.showSetup(w, r)
	}
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	var user account.User
	err = checkRepeatedPassword(form)
	if err == nil {
		first := access.NewUser{Name: form.Get("name"), Role: account.Administrator, Password: new(form.Get("password")), First: true}
		user, err = s.accounts.AddUser(r.Context(), first)
	}
	if err != nil {
		p := s.signInProblem(err)
		return s.render(w, r, p.Status, "setup", setupPage{form.Get("name"), p.Detail})
	}
	s.setups.Revoke(code)
	err = s.recordSignIn(w, r, "as the first administrator, made with the set-up link", user, nil)
	return s.answerSignIn(w, r, signInPage{Next: "/"}, err)
}

// checkRepeatedPassword catches a typing mistake in a new password.
func checkRepeatedPassword(form url.Values) error {
	if form.Get("password") != form.Get("again") {
		return problem.Invalid("the two passwords differ")
	}
	return nil
}
