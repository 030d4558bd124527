package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

const userPattern = "/users/{user}"

// userServer serves users, passwords and tokens.
type userServer struct{ *Server }

func (s userServer) userRoutes() []route.Route {
	return []route.Route{
		route.Page("/users", auth.Administrator, s.showUsers),
		route.Form("/users", auth.Administrator, "add a user", s.submitNewUser),
		route.Page(userPattern, auth.Administrator, s.showAccount),
		route.RawForm(userPattern, auth.Administrator, "change a user", s.submitUserChange),
		route.RawForm(userPattern+"/remove", auth.Administrator, "remove a user", s.submitUserRemoval),
		route.Get(route.APIRoot+"/users", auth.Administrator, "Lists the users.", s.getUsers),
		route.Post(route.APIRoot+"/users", auth.Administrator, "add a user", "Adds a user. One without a password can only use tokens.",
			s.addUser),
		route.Post(route.APIRoot+userPattern, auth.Administrator, "change a user",
			"Sets a user's role or password, or disables them, and ends their sessions.", s.changeUser),
		route.Post(route.APIRoot+userPattern+"/remove", auth.Administrator, "remove a user",
			"Removes a user with their sessions and tokens.", s.removeUser),
	}
}

// targetUser returns the user that the path names, or else the caller.
func targetUser(r *http.Request) string {
	// The router leaves a parameter escaped if the client chose its own way to escape it.
	if escaped := chi.URLParam(r, "user"); escaped != "" {
		name, _ := url.PathUnescape(escaped)
		return name
	}
	return auth.CallerOf(r).Name
}

type userJSON struct {
	Name string       `json:"name"`
	Role account.Role `json:"role"`
	// SignIn is password, oidc or none.
	SignIn     string     `json:"sign_in"`
	Disabled   bool       `json:"disabled"`
	Suspended  bool       `json:"suspended"`
	CreatedAt  time.Time  `json:"created_at,omitzero"`
	SignedInAt *time.Time `json:"signed_in_at,omitempty"`
}

func userToJSON(a account.User) userJSON {
	return userJSON{
		Name:       a.Name,
		Role:       a.Role,
		SignIn:     a.SignInMethod(),
		Disabled:   a.Disabled,
		Suspended:  a.Suspended,
		CreatedAt:  a.CreatedAt.UTC(),
		SignedInAt: optionalUTC(a.SignedInAt),
	}
}

func optionalUTC(t *time.Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.UTC())
}

type usersJSON struct {
	Users []userJSON `json:"users"`
}

func (s userServer) getUsers(r *http.Request) (usersJSON, error) {
	users, err := s.accounts.Users(r.Context())
	return usersJSON{route.Map(users, userToJSON)}, err
}

func (s userServer) showUsers(w http.ResponseWriter, r *http.Request) error {
	users, err := s.getUsers(r)
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "users", users)
}

type newUserJSON struct {
	Name     string       `json:"name"`
	Role     account.Role `json:"role"`
	Password *string      `json:"password"`
}

func (s userServer) addUser(r *http.Request, in newUserJSON) (userJSON, error) {
	route.SetAuditDetail(r, "%.100s, role %.20s", access.UserName(in.Name), in.Role)
	user, err := s.accounts.AddUser(r.Context(), access.NewUser{Name: in.Name, Role: in.Role, Password: in.Password})
	return userToJSON(user), err
}

func (s userServer) submitNewUser(r *http.Request, form url.Values) (string, error) {
	in := newUserJSON{Name: form.Get("name"), Role: account.Role(form.Get("role"))}
	if password := form.Get("password"); password != "" {
		in.Password = &password
	}
	_, err := s.addUser(r, in)
	return "/users", err
}

type userChangeJSON struct {
	Role     account.Role `json:"role"`
	Password *string      `json:"password"`
	Disabled *bool        `json:"disabled"`
}

func (s userServer) changeUser(r *http.Request, in userChangeJSON) (userJSON, error) {
	route.SetAuditDetail(r, "%.100s: %.100s", targetUser(r), access.UserChange(in))
	user, err := s.accounts.ChangeUser(r.Context(), targetUser(r), access.UserChange(in))
	return userToJSON(user), err
}

func (s userServer) submitUserChange(w http.ResponseWriter, r *http.Request) error {
	form, err := route.ReadForm(w, r)
	if err != nil {
		return err
	}
	in := userChangeJSON{Role: account.Role(form.Get("role"))}
	if form.Has("password") {
		in.Password = new(form.Get("password"))
	}
	if form.Has("disabled") {
		in.Disabled = new(form.Get("disabled") == "true")
	}
	if _, err := s.changeUser(r, in); err != nil {
		return err
	}
	return redirectAfterUserChange(w, r, accountPath(r)+"?saved")
}

func (s userServer) submitUserRemoval(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.removeUser(r, struct{}{}); err != nil {
		return err
	}
	return redirectAfterUserChange(w, r, "/users")
}

// redirectAfterUserChange redirects to next, unless the change has ended the caller's own session.
func redirectAfterUserChange(w http.ResponseWriter, r *http.Request, next string) error {
	if access.UserName(targetUser(r)) != auth.CallerOf(r).Name {
		return route.Redirect(w, next)
	}
	auth.SetNotice(w, r, "the change to your own account was made, and has signed you out")
	return route.Redirect(w, "/sign-in")
}

func (s userServer) removeUser(r *http.Request, _ struct{}) (struct{}, error) {
	route.SetAuditDetail(r, "%.100s", targetUser(r))
	return struct{}{}, s.accounts.RemoveUser(r.Context(), targetUser(r))
}
