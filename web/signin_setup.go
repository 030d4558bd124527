package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

const setupLife = time.Hour

// SetupPath returns a path with a fresh code at which someone can make
// themselves the first administrator. It works once, within an hour.
func (s *Server) SetupPath() string { return "/setup/" + s.setups.issue(setupLife) }

type setupPage struct{ Name, Refusal string }

func (s *Server) showSetup(w http.ResponseWriter, r *http.Request) error {
	if !s.setups.valid(chi.URLParam(r, "code")) {
		return s.drawSignIn(w, r, http.StatusForbidden, signInPage{Next: "/", Refusal: staleLink})
	}
	return s.render(w, r, http.StatusOK, "setup", setupPage{})
}

func (s *Server) setUp(w http.ResponseWriter, r *http.Request) error {
	code := chi.URLParam(r, "code")
	if !s.setups.valid(code) {
		return s.showSetup(w, r)
	}
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	var user repository.Account
	if err = checkRepeat(form); err == nil {
		first := engine.NewUser{Name: form.Get("name"), Role: repository.Administrator, Password: new(form.Get("password")), First: true}
		user, err = s.accounts.AddUser(r.Context(), first)
	}
	if err != nil {
		p := s.forStranger(err)
		return s.render(w, r, p.Status, "setup", setupPage{form.Get("name"), p.Detail})
	}
	s.setups.revoke(code)
	return s.signIn(w, r, signInPage{Next: "/"}, "as the first administrator, made with the set-up link", func() (repository.Account, error) { return user, nil })
}

// checkRepeat catches a slip in a new password, which nobody can see as they type it.
func checkRepeat(form url.Values) error {
	if form.Get("password") != form.Get("again") {
		return invalid("the two passwords differ")
	}
	return nil
}
