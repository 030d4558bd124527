package web

import (
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/go-chi/chi/v5"
)

const (
	linkLife    = time.Hour
	sessionLife = 12 * time.Hour
	maxLinks    = 100
	maxSessions = 1000
)

// SignInPath returns a path with a fresh code that signs a browser in and
// leads to the overview. It works once, within an hour, unless it is
// reusable: then it works for as long as the server runs.
func (s *Server) SignInPath(reusable bool) string {
	if reusable {
		return "/sign-in/" + s.links.issue(terms{})
	}
	return "/sign-in/" + s.links.issue(terms{life: linkLife, once: true})
}

func (s *Server) signInRoutes() []route {
	return []route{
		page("/sign-in", anyone, s.showSignIn),
		{method: http.MethodPost, pattern: "/sign-in", least: anyone, serve: s.signInByToken},
		page("/sign-in/{code}", anyone, s.signInByLink),
		{method: http.MethodPost, pattern: "/sign-out", least: viewer, serve: s.signOut},
	}
}

type signInPage struct {
	// Next is where signing in leads.
	Next     string
	HasToken bool
	Refusal  string
}

func (s *Server) showSignIn(w http.ResponseWriter, r *http.Request) error {
	next := localPath(r.URL.Query().Get("next"))
	if s.hasSession(r) {
		return redirect(w, next)
	}
	return s.render(w, r, http.StatusOK, "sign-in", signInPage{Next: next, HasToken: s.token != ""})
}

func (s *Server) signInByToken(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	next := localPath(form.Get("next"))
	if !s.isToken(form.Get("token")) {
		return s.refuseSignIn(w, r, next, "That is not this server's token.")
	}
	return s.signIn(w, r, next)
}

func (s *Server) signInByLink(w http.ResponseWriter, r *http.Request) error {
	switch {
	case s.links.redeem(chi.URLParam(r, "code")):
		return s.signIn(w, r, "/")
	case s.hasSession(r):
		return redirect(w, "/")
	}
	return s.refuseSignIn(w, r, "/", "That link has been used, has expired, or is from before the server last started.")
}

func (s *Server) refuseSignIn(w http.ResponseWriter, r *http.Request, next, why string) error {
	return s.render(w, r, http.StatusForbidden, "sign-in", signInPage{Next: next, HasToken: s.token != "", Refusal: why})
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request, next string) error {
	s.sessions.revoke(sessionCode(r))
	setSession(w, r, s.sessions.issue(terms{life: sessionLife}), int(sessionLife.Seconds()))
	return redirect(w, next)
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	s.sessions.revoke(sessionCode(r))
	setSession(w, r, "", -1)
	return redirect(w, "/sign-in")
}

// localPath returns target if it is a path on this site, and else the
// overview's. Browsers read a backslash as a slash and drop tabs and line
// ends, so either could turn a path into another host's address.
func localPath(target string) string {
	if !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") ||
		strings.ContainsFunc(target, func(c rune) bool { return c == '\\' || unicode.IsControl(c) }) {
		return "/"
	}
	return target
}

// redirect sends the browser to a path exactly as given.
func redirect(w http.ResponseWriter, path string) error {
	w.Header().Set("Location", path)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}
