package web

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const maxLinks = 100

// SignInPath returns a path with a fresh code that signs a browser in as admin and
// leads to the overview. It works for as long as the server runs.
func (s *Server) SignInPath() string { return "/sign-in/" + s.links.Issue(0) }

// signInServer serves signing in and out.
type signInServer struct{ *Server }

func (s signInServer) signInRoutes() []route.Route {
	return []route.Route{
		route.Page("/sign-in", auth.Anyone, s.showSignIn),
		route.RawForm("/sign-in", auth.Anyone, "", s.signInByForm),
		route.Page("/sign-in/{code}", auth.Anyone, s.signInByLink),
		route.Page("/sign-in/oidc", auth.Anyone, s.redirectToProvider),
		route.Page(OIDCCallback, auth.Anyone, s.signInByProvider),
		route.Page("/setup/{code}", auth.Anyone, s.showSetup),
		route.RawForm("/setup/{code}", auth.Anyone, "", s.setUp),
		route.RawForm("/sign-out", auth.Viewer, "sign out", s.signOut),
	}
}

type signInPage struct {
	// Next is where signing in leads.
	Next, Name, Refusal string
	HasToken, HasOIDC   bool
	// ByToken says that the server's token was tried.
	ByToken bool
}

func (s signInServer) showSignIn(w http.ResponseWriter, r *http.Request) error {
	next := route.LocalPath(r.URL.Query().Get("next"))
	if s.hasSession(r) {
		return route.Redirect(w, next)
	}
	page := signInPage{Next: next}
	if r.URL.Query().Has("unsent") {
		page.Refusal = "your session had ended, so nothing was done; sign in, and then do it again"
	}
	return s.renderSignIn(w, r, http.StatusOK, page)
}

func (s signInServer) renderSignIn(w http.ResponseWriter, r *http.Request, status int, p signInPage) error {
	p.HasToken = s.token != ""
	p.HasOIDC = s.oidc != nil
	return s.render(w, r, status, "sign-in", p)
}

func (s signInServer) hasSession(r *http.Request) bool {
	identity, err := s.accounts.Session(r.Context(), auth.SessionCode(r), s.token)
	return err == nil && identity.Name != ""
}

func (s signInServer) signInByForm(w http.ResponseWriter, r *http.Request) error {
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	p := signInPage{Next: route.LocalPath(form.Get("next")), Name: form.Get("name"), ByToken: form.Has("token")}
	if p.ByToken {
		p.Name = ""
		return s.signIn(w, r, p, "with the server's token", func() (account.User, error) {
			return builtInAdmin(s.isToken(form.Get("token")), "that is not this server's token")
		})
	}
	return s.signIn(w, r, p, "with a password", func() (account.User, error) {
		return s.accounts.CheckPassword(r.Context(), p.Name, form.Get("password"))
	})
}

func (s signInServer) signInByLink(w http.ResponseWriter, r *http.Request) error {
	if s.hasSession(r) {
		return route.Redirect(w, "/")
	}
	const how = "with a link"
	page := signInPage{Next: "/"}
	user, err := builtInAdmin(s.links.Valid(chi.URLParam(r, "code")), staleLink)
	if err != nil {
		return s.refuseCode(w, r, page, how, user, err)
	}
	err = s.recordSignIn(w, r, how, user, nil)
	return s.answerSignIn(w, r, page, err)
}

const staleLink = "that link has been used, has expired, or is from before the server last started"

// builtInAdmin returns the built-in administrator, with an error unless the caller has proved who they are.
func builtInAdmin(proven bool, whyNot string) (user account.User, err error) {
	if !proven {
		err = errs.New(errs.ErrForbidden, "%s", whyNot)
	}
	return account.User{Name: admin}, err
}

// signIn starts a session for the user that prove returns. If that fails, it shows p with the reason. It is for secrets
// that could be guessed, so it is rate limited.
func (s signInServer) signIn(w http.ResponseWriter, r *http.Request, p signInPage, how string, prove func() (account.User, error)) error {
	name := p.Name
	if p.ByToken {
		name = admin
	}
	err := s.limiter.Attempt(w, r, name, func() error {
		user, err := prove()
		return s.recordSignIn(w, r, how, user, err)
	})
	return s.answerSignIn(w, r, p, err)
}

// refuseCode answers a wrong code from a link or from the OIDC provider. Such codes cannot be guessed, so a right one is
// never limited. For a wrong one, the limit only keeps the audit log from being flooded.
func (s signInServer) refuseCode(w http.ResponseWriter, r *http.Request, p signInPage, how string, user account.User, cause error) error {
	_ = s.limiter.Attempt(w, r, "", func() error { return s.recordSignIn(w, r, how, user, cause) }) // the cause is shown in any case
	return s.answerSignIn(w, r, p, cause)
}

// recordSignIn audits a sign-in, and starts its session unless refusal is an error. Every sign-in method uses it.
func (s signInServer) recordSignIn(w http.ResponseWriter, r *http.Request, how string, user account.User, refusal error) error {
	// An unknown name is not recorded, because it may be a password that was typed in the wrong field.
	entry := auditEntry(r, "sign in", how, outcomeOf(refusal))
	entry.Actor = user.Name
	entry.Path = "/sign-in"
	_, auditErr := s.accounts.Record(r.Context(), entry, false)
	if refusal != nil || auditErr != nil {
		return cmp.Or(refusal, auditErr)
	}
	return s.startSession(w, r, user)
}

// answerSignIn leads on to the next page or, after an error, shows p with the reason.
func (s signInServer) answerSignIn(w http.ResponseWriter, r *http.Request, p signInPage, err error) error {
	if err == nil {
		return route.Redirect(w, p.Next)
	}
	refusal := s.signInProblem(err)
	p.Refusal = refusal.Detail
	return s.renderSignIn(w, r, refusal.Status, p)
}

// signInProblem converts an error for someone who has not signed in. It logs any cause that it hides.
func (s signInServer) signInProblem(err error) apitype.Problem {
	p, public := problem.From(err)
	if !public || errors.Is(err, errs.ErrUnavailable) {
		s.log.Warn("a sign-in failed", "error", err)
		return problem.New(http.StatusServiceUnavailable, "the server cannot sign you in now; its log has the cause")
	}
	return p
}

// startSession gives the browser a new session in place of any that it has.
func (s *Server) startSession(w http.ResponseWriter, r *http.Request, user account.User) error {
	if err := s.accounts.EndSession(r.Context(), auth.SessionCode(r), s.token); err != nil {
		return err
	}
	code, err := s.accounts.StartSession(r.Context(), user, s.token)
	if err == nil {
		auth.SetCookie(w, r, auth.SessionCookie, code, access.SessionLife)
	}
	return err
}

func (s signInServer) signOut(w http.ResponseWriter, r *http.Request) error {
	if err := s.accounts.EndSession(r.Context(), auth.SessionCode(r), s.token); err != nil {
		return err
	}
	auth.SetCookie(w, r, auth.SessionCookie, "", -time.Second)
	return route.Redirect(w, "/sign-in")
}
