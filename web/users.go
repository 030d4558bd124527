package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

const userPattern = "/users/{user}"

func (s *Server) userRoutes() []route {
	return []route{
		page("/users", administrator, s.showUsers),
		form("/users", administrator, "add a user", s.submitNewUser),
		page(userPattern, administrator, s.showAccount),
		form(userPattern, administrator, "change a user", s.submitUserChange),
		form(userPattern+"/remove", administrator, "remove a user", func(r *http.Request, _ url.Values) (string, error) {
			_, err := s.removeUser(r, struct{}{})
			return "/users", err
		}),
		get(apiRoot+"/users", administrator, "Lists the users.", s.getUsers),
		post(apiRoot+"/users", administrator, "add a user", "Adds a user. One without a password can only use tokens.", s.addUser),
		post(apiRoot+userPattern, administrator, "change a user", "Sets a user's role or password, or disables them, and ends their sessions.", s.changeUser),
		post(apiRoot+userPattern+"/remove", administrator, "remove a user", "Removes a user with their sessions and tokens.", s.removeUser),
	}
}

// subjectOf returns the user that the path names, or else the caller.
func subjectOf(r *http.Request) string {
	// The router leaves a parameter escaped if the client chose its own way to escape it.
	if name, _ := url.PathUnescape(chi.URLParam(r, "user")); chi.URLParam(r, "user") != "" {
		return name
	}
	return caller(r).Name
}

type userJSON struct {
	Name string          `json:"name"`
	Role repository.Role `json:"role"`
	// SignIn is password, oidc or none.
	SignIn     string     `json:"sign_in"`
	Disabled   bool       `json:"disabled"`
	CreatedAt  time.Time  `json:"created_at,omitzero"`
	SignedInAt *time.Time `json:"signed_in_at,omitempty"`
}

func userToJSON(a repository.Account) userJSON {
	return userJSON{a.Name, a.Role, a.Way(), a.Disabled, a.CreatedAt.UTC(), optionalUTC(a.SignedInAt)}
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

func (s *Server) getUsers(r *http.Request) (usersJSON, error) {
	users, err := s.accounts.Users(r.Context())
	return usersJSON{each(users, userToJSON)}, err
}

func (s *Server) showUsers(w http.ResponseWriter, r *http.Request) error {
	users, err := s.getUsers(r)
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "users", users)
}

type newUserJSON struct {
	Name     string          `json:"name"`
	Role     repository.Role `json:"role"`
	Password *string         `json:"password"`
}

func (s *Server) addUser(r *http.Request, in newUserJSON) (userJSON, error) {
	detail(r, "%.100s, role %.20s", engine.UserName(in.Name), in.Role)
	user, err := s.accounts.AddUser(r.Context(), engine.NewUser{Name: in.Name, Role: in.Role, Password: in.Password})
	return userToJSON(user), err
}

func (s *Server) submitNewUser(r *http.Request, form url.Values) (string, error) {
	in := newUserJSON{Name: form.Get("name"), Role: repository.Role(form.Get("role"))}
	if password := form.Get("password"); password != "" {
		in.Password = &password
	}
	_, err := s.addUser(r, in)
	return "/users", err
}

type userChangeJSON struct {
	Role     repository.Role `json:"role"`
	Password *string         `json:"password"`
	Disabled *bool           `json:"disabled"`
}

func (s *Server) changeUser(r *http.Request, in userChangeJSON) (userJSON, error) {
	detail(r, "%.100s: %.100s", subjectOf(r), engine.UserChange(in))
	user, err := s.accounts.ChangeUser(r.Context(), subjectOf(r), engine.UserChange(in))
	return userToJSON(user), err
}

func (s *Server) submitUserChange(r *http.Request, form url.Values) (string, error) {
	in := userChangeJSON{Role: repository.Role(form.Get("role"))}
	if form.Has("password") {
		in.Password = new(form.Get("password"))
	}
	if form.Has("disabled") {
		in.Disabled = new(form.Get("disabled") == "true")
	}
	_, err := s.changeUser(r, in)
	return accountPath(r) + "?saved", err
}

func (s *Server) removeUser(r *http.Request, _ struct{}) (struct{}, error) {
	detail(r, "%.100s", subjectOf(r))
	return struct{}{}, s.accounts.RemoveUser(r.Context(), subjectOf(r))
}
