package web

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// accountRoutes are about one user: the caller or, for an administrator, any user.
func (s userServer) accountRoutes() []route.Route {
	const (
		makeToken      = "make a token"
		revokeToken    = "revoke a token"
		changePassword = "change own password"
	)
	return []route.Route{
		route.Page("/session", auth.Viewer, s.showSession),
		route.Page("/account", auth.Viewer, s.showAccount),
		route.RawForm("/account/password", auth.Viewer, changePassword, s.submitPassword),
		route.RawForm("/account/tokens", auth.Viewer, makeToken, s.submitNewToken),
		route.Form("/account/tokens/revoke", auth.Viewer, revokeToken, s.submitRevocation),
		route.RawForm(userPattern+"/tokens", auth.Administrator, makeToken, s.submitNewToken),
		route.Form(userPattern+"/tokens/revoke", auth.Administrator, revokeToken, s.submitRevocation),

		route.Get(route.APIRoot+"/account", auth.Viewer, "Gives the caller, with their effective role and their tokens.", s.getAccount),
		route.Raw(http.MethodPost, route.APIRoot+"/account/password", auth.Viewer, "Changes the caller's password, and ends their sessions.",
			s.postPassword).
			Audited(changePassword).Accepts(route.JSON[passwordChangeJSON]()).Returns(http.StatusOK, route.JSON[userJSON]()),
		route.Get(route.APIRoot+userPattern, auth.Administrator, "Gives a user with their tokens.", s.getAccount),
		route.Post(route.APIRoot+userPattern+"/tokens", auth.Administrator, makeToken,
			"Creates an API token. Only this response has its secret. A user can have 100.", s.addToken),
		route.Post(route.APIRoot+userPattern+"/tokens/revoke", auth.Administrator, revokeToken, "Revokes a user's token, by its name.",
			s.revokeToken),
	}
}

// showSession says that the caller is signed in. Pages request it before they send a form.
func (s userServer) showSession(w http.ResponseWriter, r *http.Request) error {
	return s.render(w, r, http.StatusOK, "session", nil)
}

func isOwnAccount(r *http.Request) bool { return chi.URLParam(r, "user") == "" }

func accountPath(r *http.Request) string {
	if isOwnAccount(r) {
		return "/account"
	}
	return "/users/" + url.PathEscape(targetUser(r))
}

type tokenJSON struct {
	Name      string       `json:"name"`
	Role      account.Role `json:"role"`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt *time.Time   `json:"expires_at,omitempty"`
	UsedAt    *time.Time   `json:"used_at,omitempty"`
	Secret    string       `json:"secret,omitempty"`
}

// Expired reports whether the token's time has passed.
func (t tokenJSON) Expired() bool { return t.ExpiresAt != nil && t.ExpiresAt.Before(time.Now()) }

func tokenToJSON(t account.Token) tokenJSON {
	return tokenJSON{
		Name:      t.Name,
		Role:      t.Role,
		CreatedAt: t.CreatedAt.UTC(),
		ExpiresAt: optionalUTC(t.ExpiresAt),
		UsedAt:    optionalUTC(t.UsedAt),
	}
}

type accountJSON struct {
	userJSON
	Tokens []tokenJSON `json:"tokens"`
}

func (s userServer) getAccount(r *http.Request) (accountJSON, error) {
	if isOwnAccount(r) && auth.CallerOf(r).Name == admin {
		return accountJSON{userJSON{Name: admin, Role: account.Administrator, SignIn: "none"}, []tokenJSON{}}, nil
	}
	user, tokens, err := s.accounts.Tokens(r.Context(), targetUser(r))
	if isOwnAccount(r) {
		user.Role = account.Role(auth.CallerOf(r).Role.String())
	}
	return accountJSON{userToJSON(user), route.Map(tokens, tokenToJSON)}, err
}

type accountPage struct {
	accountJSON
	Path                string
	Own, BuiltIn, Saved bool
	// Self says that the user is the caller. Own says that too, but only on the page /account.
	Self bool
	// TokenRoles are the roles that a new token may have.
	TokenRoles []account.Role
	// NewToken is the token that this request created, if any.
	NewToken *tokenJSON
}

func (s userServer) showAccount(w http.ResponseWriter, r *http.Request) error {
	return s.renderAccount(w, r, nil)
}

func (s userServer) renderAccount(w http.ResponseWriter, r *http.Request, created *tokenJSON) error {
	user, err := s.getAccount(r)
	if err != nil {
		return err
	}
	// A form that is sent twice may give a token that has been revoked since.
	if created != nil && !slices.ContainsFunc(user.Tokens, func(t tokenJSON) bool { return t.Name == created.Name }) {
		created = nil
	}
	roles := account.Roles()
	return s.render(w, r, http.StatusOK, "account", accountPage{
		accountJSON: user, Path: accountPath(r), Own: isOwnAccount(r), BuiltIn: user.Name == admin, Saved: r.URL.Query().Has("saved"),
		TokenRoles: roles[:slices.Index(roles, user.Role)+1], NewToken: created, Self: user.Name == auth.CallerOf(r).Name,
	})
}

type passwordChangeJSON struct {
	Current  string `json:"current"`
	Password string `json:"password"`
}

func (s userServer) changePassword(w http.ResponseWriter, r *http.Request, in passwordChangeJSON) (account.User, error) {
	name := auth.CallerOf(r).Name
	err := s.limiter.Attempt(w, r, name, func() error {
		_, err := s.accounts.CheckPassword(r.Context(), name, in.Current)
		return err
	})
	if errors.Is(err, errs.ErrForbidden) {
		err = problem.New(http.StatusForbidden, "that is not the current password of %s", name)
	}
	if err != nil {
		return account.User{}, err
	}
	return s.accounts.ChangeUser(r.Context(), name, access.UserChange{Password: &in.Password})
}

func (s userServer) postPassword(w http.ResponseWriter, r *http.Request) error {
	var in passwordChangeJSON
	if err := route.ReadJSON(w, r, &in); err != nil {
		return err
	}
	user, err := s.changePassword(w, r, in)
	if err != nil {
		return err
	}
	return route.WriteJSON(w, http.StatusOK, userToJSON(user))
}

// submitPassword ends all of the user's sessions, and starts a new one for this browser.
func (s userServer) submitPassword(w http.ResponseWriter, r *http.Request) error {
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	if err := checkRepeatedPassword(form); err != nil {
		return err
	}
	user, err := s.changePassword(w, r, passwordChangeJSON{form.Get("current"), form.Get("password")})
	if err != nil {
		return err
	}
	if err := s.startSession(w, r, user); err != nil {
		return err
	}
	return route.Redirect(w, "/account?saved")
}

// mayManageTokens refuses any token but an administrator's. Otherwise a token could create one with a higher role
// or a longer life.
func mayManageTokens(r *http.Request) error {
	if who := auth.CallerOf(r); who.TokenName != "" && who.Role < auth.Administrator {
		return problem.New(http.StatusForbidden,
			"only an administrator's token can make or revoke tokens; sign in to the console to manage your own")
	}
	return nil
}

type newTokenJSON struct {
	Name      string       `json:"name"`
	Role      account.Role `json:"role"`
	ExpiresIn string       `json:"expires_in"`
}

func (s userServer) addToken(r *http.Request, in newTokenJSON) (out tokenJSON, err error) {
	if err := mayManageTokens(r); err != nil {
		return out, err
	}
	wanted := access.NewToken{Name: in.Name, Role: in.Role}
	if in.ExpiresIn != "" {
		wanted.Life, err = units.ParseDuration(in.ExpiresIn)
		if err != nil || wanted.Life <= 0 {
			return out, problem.Invalid(`"expires_in" is a time such as 12h or 90d, not %.64q`, in.ExpiresIn)
		}
	}
	token, secret, err := s.accounts.AddToken(r.Context(), targetUser(r), wanted)
	route.SetAuditDetail(r, "%.100q of %.100s, role %.20s", in.Name, targetUser(r), token.Role)
	out = tokenToJSON(token)
	out.Secret = secret
	return out, err
}

type revocationJSON struct {
	Name string `json:"name"`
}

func (s userServer) revokeToken(r *http.Request, in revocationJSON) (tokenJSON, error) {
	if err := mayManageTokens(r); err != nil {
		return tokenJSON{}, err
	}
	route.SetAuditDetail(r, "%.100q of %.100s", in.Name, targetUser(r))
	token, err := s.accounts.RevokeToken(r.Context(), targetUser(r), in.Name)
	return tokenToJSON(token), err
}

func (s userServer) submitRevocation(r *http.Request, form url.Values) (string, error) {
	_, err := s.revokeToken(r, revocationJSON{form.Get("name")})
	return accountPath(r), err
}
