package web

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

const maxLinks = 100

// SignInPath returns a path with a fresh code that signs a browser in as admin and
// leads to the overview. It works for as long as the server runs.
func (s *Server) SignInPath() string { return "/sign-in/" + s.links.issue(0) }

func (s *Server) signInRoutes() []route {
	return []route{
		page("/sign-in", anyone, s.showSignIn),
		{method: http.MethodPost, pattern: "/sign-in", least: anyone, serve: s.signInByForm},
		page("/sign-in/{code}", anyone, s.signInByLink),
		page("/sign-in/oidc", anyone, s.leaveForProvider),
		page(OIDCCallback, anyone, s.signInByProvider),
		page("/setup/{code}", anyone, s.showSetup),
		{method: http.MethodPost, pattern: "/setup/{code}", least: anyone, serve: s.setUp},
		{method: http.MethodPost, pattern: "/sign-out", least: viewer, action: "sign out", serve: s.signOut},
	}
}

type signInPage struct {
	// Next is where signing in leads.
	Next, Name, Refusal string
	HasToken, HasOIDC   bool
	// ByToken says that the server's token was tried.
	ByToken bool
}

func (s *Server) showSignIn(w http.ResponseWriter, r *http.Request) error {
	next := localPath(r.URL.Query().Get("next"))
	if s.hasSession(r) {
		return redirect(w, next)
	}
	return s.drawSignIn(w, r, http.StatusOK, signInPage{Next: next})
}

func (s *Server) drawSignIn(w http.ResponseWriter, r *http.Request, status int, p signInPage) error {
	p.HasToken, p.HasOIDC = s.token != "", s.oidc != nil
	return s.render(w, r, status, "sign-in", p)
}

func (s *Server) hasSession(r *http.Request) bool {
	holder, err := s.accounts.Session(r.Context(), sessionCode(r), s.token)
	return err == nil && holder.Name != ""
}

func (s *Server) signInByForm(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	p := signInPage{Next: localPath(form.Get("next")), Name: form.Get("name"), ByToken: form.Has("token")}
	if p.ByToken {
		p.Name = ""
		return s.signIn(w, r, p, "with the server's token", func() (repository.Account, error) {
			return builtIn(s.isToken(form.Get("token")), "that is not this server's token")
		})
	}
	return s.signIn(w, r, p, "with a password", func() (repository.Account, error) {
		return s.accounts.CheckPassword(r.Context(), p.Name, form.Get("password"))
	})
}

func (s *Server) signInByLink(w http.ResponseWriter, r *http.Request) error {
	if s.hasSession(r) {
		return redirect(w, "/")
	}
	return s.signIn(w, r, signInPage{Next: "/"}, "with a link", func() (repository.Account, error) {
		return builtIn(s.links.valid(chi.URLParam(r, "code")), staleLink)
	})
}

const staleLink = "that link has been used, has expired, or is from before the server last started"

// builtIn is the outcome of an attempt to sign in as admin.
func builtIn(proven bool, whyNot string) (user repository.Account, err error) {
	if !proven {
		err = refuse(http.StatusForbidden, "%s", whyNot)
	}
	return repository.Account{Name: admin}, err
}

// signIn starts a session for the user that prove returns, or draws p with why
// not. Every way in passes here, and so is limited and recorded.
func (s *Server) signIn(w http.ResponseWriter, r *http.Request, p signInPage, how string, prove func() (repository.Account, error)) error {
	name := p.Name
	if p.ByToken {
		name = admin
	}
	err := s.attempts.try(w, r, name, func() error {
		user, err := prove()
		// A name that no user has is left out, since it may be a password in the wrong box.
		entry := auditEntry(r, "sign in", how, outcomeOf(err))
		entry.Actor, entry.Path = user.Name, "/sign-in"
		if _, unrecorded := s.accounts.Record(r.Context(), entry, false); err != nil || unrecorded != nil {
			return cmp.Or(err, unrecorded)
		}
		return s.startSession(w, r, user)
	})
	if err == nil {
		return redirect(w, p.Next)
	}
	refusal := s.forStranger(err)
	p.Refusal = refusal.Detail
	return s.drawSignIn(w, r, refusal.Status, p)
}

// forStranger words an error for someone who has not signed in, and logs what it leaves out.
func (s *Server) forStranger(err error) problem {
	p, worded := asProblem(err)
	if !worded || errors.Is(err, engine.ErrUnavailable) {
		s.log.Warn("a sign-in failed", "error", err)
		return refuse(http.StatusServiceUnavailable, "the server cannot sign you in just now; its log has the cause")
	}
	return p
}

// startSession gives the browser a new session in place of any that it has.
func (s *Server) startSession(w http.ResponseWriter, r *http.Request, user repository.Account) error {
	if err := s.accounts.EndSession(r.Context(), sessionCode(r), s.token); err != nil {
		return err
	}
	code, err := s.accounts.StartSession(r.Context(), user, s.token)
	if err == nil {
		setCookie(w, r, sessionCookie, code, engine.SessionLife)
	}
	return err
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	if err := s.accounts.EndSession(r.Context(), sessionCode(r), s.token); err != nil {
		return err
	}
	setCookie(w, r, sessionCookie, "", -time.Second)
	return redirect(w, "/sign-in")
}
