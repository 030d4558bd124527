package web

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// accountRoutes are about one user: the caller, or for an administrator anyone.
func (s *Server) accountRoutes() []route {
	const makeToken, revokeToken, changePassword = "make a token", "revoke a token", "change own password"
	return []route{
		page("/account", viewer, s.showAccount),
		{method: http.MethodPost, pattern: "/account/password", least: viewer, action: changePassword, serve: s.submitPassword},
		{method: http.MethodPost, pattern: "/account/tokens", least: viewer, action: makeToken, serve: s.submitNewToken},
		form("/account/tokens/revoke", viewer, revokeToken, s.submitRevocation),
		{method: http.MethodPost, pattern: userPattern + "/tokens", least: administrator, action: makeToken, serve: s.submitNewToken},
		form(userPattern+"/tokens/revoke", administrator, revokeToken, s.submitRevocation),

		get(apiRoot+"/account", viewer, "Gives the caller, with the role in force and their tokens.", s.getAccount),
		raw(http.MethodPost, apiRoot+"/account/password", viewer, "Changes the caller's password, and ends their sessions.", s.postPassword).
			audited(changePassword).takes(jsonOf[passwordChangeJSON]()).gives(http.StatusOK, jsonOf[userJSON]()),
		get(apiRoot+userPattern, administrator, "Gives a user with their tokens.", s.getAccount),
		post(apiRoot+userPattern+"/tokens", administrator, makeToken, "Makes an API token. Only this answer holds its secret.", s.addToken),
		post(apiRoot+userPattern+"/tokens/revoke", administrator, revokeToken, "Revokes a user's token, by its name.", s.revokeToken),
	}
}

func isOwnAccount(r *http.Request) bool { return chi.URLParam(r, "user") == "" }

func accountPath(r *http.Request) string {
	if isOwnAccount(r) {
		return "/account"
	}
	return "/users/" + url.PathEscape(subjectOf(r))
}

type tokenJSON struct {
	Name      string          `json:"name"`
	Role      repository.Role `json:"role"`
	CreatedAt time.Time       `json:"created_at"`
	ExpiresAt *time.Time      `json:"expires_at,omitempty"`
	UsedAt    *time.Time      `json:"used_at,omitempty"`
	Secret    string          `json:"secret,omitempty"`
}

// Expired reports whether the token's time has passed.
func (t tokenJSON) Expired() bool { return t.ExpiresAt != nil && t.ExpiresAt.Before(time.Now()) }

func tokenToJSON(t repository.Token) tokenJSON {
	return tokenJSON{Name: t.Name, Role: t.Role, CreatedAt: t.CreatedAt.UTC(), ExpiresAt: optionalUTC(t.ExpiresAt), UsedAt: optionalUTC(t.UsedAt)}
}

type accountJSON struct {
	userJSON
	Tokens []tokenJSON `json:"tokens"`
}

func (s *Server) getAccount(r *http.Request) (accountJSON, error) {
	if isOwnAccount(r) && caller(r).Name == admin {
		return accountJSON{userJSON{Name: admin, Role: repository.Administrator, SignIn: "none"}, []tokenJSON{}}, nil
	}
	user, tokens, err := s.accounts.Tokens(r.Context(), subjectOf(r))
	if isOwnAccount(r) {
		user.Role = repository.Role(caller(r).Role.String())
	}
	return accountJSON{userToJSON(user), each(tokens, tokenToJSON)}, err
}

type accountPage struct {
	accountJSON
	Path                string
	Own, BuiltIn, Saved bool
	// TokenRoles are those that a new token may have.
	TokenRoles []repository.Role
	// Made is the token that this request made.
	Made *tokenJSON
}

func (s *Server) showAccount(w http.ResponseWriter, r *http.Request) error {
	return s.drawAccount(w, r, nil)
}

func (s *Server) drawAccount(w http.ResponseWriter, r *http.Request, made *tokenJSON) error {
	account, err := s.getAccount(r)
	if err != nil {
		return err
	}
	roles := repository.Roles()
	return s.render(w, r, http.StatusOK, "account", accountPage{
		accountJSON: account, Path: accountPath(r), Own: isOwnAccount(r), BuiltIn: account.Name == admin, Saved: r.URL.Query().Has("saved"),
		TokenRoles: roles[:slices.Index(roles, account.Role)+1], Made: made,
	})
}

type passwordChangeJSON struct {
	Current  string `json:"current"`
	Password string `json:"password"`
}

func (s *Server) changePassword(w http.ResponseWriter, r *http.Request, in passwordChangeJSON) (repository.Account, error) {
	name := caller(r).Name
	err := s.attempts.try(w, r, name, func() error {
		_, err := s.accounts.CheckPassword(r.Context(), name, in.Current)
		return err
	})
	if errors.Is(err, engine.ErrForbidden) {
		err = refuse(http.StatusForbidden, "that is not the current password of %s", name)
	}
	if err != nil {
		return repository.Account{}, err
	}
	return s.accounts.ChangeUser(r.Context(), name, engine.UserChange{Password: &in.Password})
}

func (s *Server) postPassword(w http.ResponseWriter, r *http.Request) error {
	var in passwordChangeJSON
	if err := readJSON(w, r, &in); err != nil {
		return err
	}
	user, err := s.changePassword(w, r, in)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, userToJSON(user))
}

// submitPassword leaves this browser signed in, and no other.
func (s *Server) submitPassword(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	if err := checkRepeat(form); err != nil {
		return err
	}
	user, err := s.changePassword(w, r, passwordChangeJSON{form.Get("current"), form.Get("password")})
	if err != nil {
		return err
	}
	if err := s.startSession(w, r, user); err != nil {
		return err
	}
	return redirect(w, "/account?saved")
}

// mayManageTokens keeps a lesser token from making one that outranks or outlives it.
func mayManageTokens(r *http.Request) error {
	if who := caller(r); who.token != "" && who.Role < administrator {
		return refuse(http.StatusForbidden, "only an administrator's token can make or revoke tokens; sign in to the console to manage your own")
	}
	return nil
}

type newTokenJSON struct {
	Name      string          `json:"name"`
	Role      repository.Role `json:"role"`
	ExpiresIn string          `json:"expires_in"`
}

func (s *Server) addToken(r *http.Request, in newTokenJSON) (out tokenJSON, err error) {
	if err := mayManageTokens(r); err != nil {
		return out, err
	}
	wanted := engine.NewToken{Name: in.Name, Role: in.Role}
	if in.ExpiresIn != "" {
		if wanted.Life, err = units.ParseDuration(in.ExpiresIn); err != nil || wanted.Life <= 0 {
			return out, invalid(`"expires_in" is a time such as 12h or 90d, not %.64q`, in.ExpiresIn)
		}
	}
	token, secret, err := s.accounts.AddToken(r.Context(), subjectOf(r), wanted)
	detail(r, "%.100q of %.100s, role %.20s", in.Name, subjectOf(r), token.Role)
	out = tokenToJSON(token)
	out.Secret = secret
	return out, err
}

// submitNewToken answers with the page itself, since the secret must be in no address.
func (s *Server) submitNewToken(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(w, r)
	if err != nil {
		return err
	}
	made, err := s.addToken(r, newTokenJSON{form.Get("name"), repository.Role(form.Get("role")), form.Get("expires_in")})
	if err != nil {
		return err
	}
	return s.drawAccount(w, r, &made)
}

type revocationJSON struct {
	Name string `json:"name"`
}

func (s *Server) revokeToken(r *http.Request, in revocationJSON) (tokenJSON, error) {
	if err := mayManageTokens(r); err != nil {
		return tokenJSON{}, err
	}
	detail(r, "%.100q of %.100s", in.Name, subjectOf(r))
	token, err := s.accounts.RevokeToken(r.Context(), subjectOf(r), in.Name)
	return tokenToJSON(token), err
}

func (s *Server) submitRevocation(r *http.Request, form url.Values) (string, error) {
	_, err := s.revokeToken(r, revocationJSON{form.Get("name")})
	return accountPath(r), err
}
