package engine

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-engine/sluice/internal/password"
	"github.com/sluice-engine/sluice/repository"
)

// Admin is the name of the built-in administrator, who is not a user.
const Admin = "admin"

const minPassword, maxPassword = 12, 256

var userName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._@+-]{0,99}$`)

// Accounts are the operations on users, their sessions and tokens, and the audit log.
type Accounts struct{ db *repository.DB }

// NewAccounts returns the operations on a database's users. They need no running engine.
func NewAccounts(db *repository.DB) Accounts { return Accounts{db} }

// Accounts returns the operations on the engine's users.
func (e *Engine) Accounts() Accounts { return Accounts{e.db} }

// UserName returns a name as it is stored and compared.
func UserName(typed string) string { return norm.NFC.String(strings.ToLower(strings.TrimSpace(typed))) }

func checkUserName(name string) error {
	switch {
	case name == Admin:
		return refuse(ErrInvalid, "the name %s is kept for the server's own token; choose another", Admin)
	case !userName.MatchString(name):
		return refuse(ErrInvalid, "a user's name has up to 100 letters, digits and . _ @ + -, and begins with a letter or digit; %.64q does not", name)
	}
	return nil
}

func checkRole(role repository.Role) error {
	if !slices.Contains(repository.Roles(), role) {
		return refuse(ErrInvalid, "the role is viewer, operator or administrator, not %.64q", role)
	}
	return nil
}

func hashPassword(ctx context.Context, secret string) (string, error) {
	if n := utf8.RuneCountInString(secret); n < minPassword || n > maxPassword {
		return "", refuse(ErrInvalid, "a password has %d to %d characters", minPassword, maxPassword)
	}
	hash, err := password.Hash(ctx, secret)
	if err != nil {
		return "", refuse(ErrUnavailable, "%v", err)
	}
	return hash, nil
}

// aboutUser words an error from reading or changing a user, and passes nil on.
func aboutUser(err error, name string) error {
	switch {
	case errors.Is(err, repository.ErrNameTaken):
		return refuse(ErrInvalid, "there is already a user named %s", name)
	case errors.Is(err, repository.ErrLastAdministrator):
		return refuse(ErrInvalid, "%s is the last administrator; make another one first", name)
	case errors.Is(err, repository.ErrHasAdministrator):
		return refuse(ErrForbidden, "there is an administrator already, who can add you")
	}
	return missing(err, "user", name)
}

// Users returns all users, by name.
func (a Accounts) Users(ctx context.Context) ([]repository.Account, error) {
	users, err := a.db.Accounts(ctx)
	return users, unavailable(err)
}

// User returns one user.
func (a Accounts) User(ctx context.Context, name string) (repository.Account, error) {
	user, err := a.db.Account(ctx, UserName(name))
	return user, aboutUser(err, name)
}

// HasAdministrator reports whether some user is an administrator, and not disabled.
func (a Accounts) HasAdministrator(ctx context.Context) (bool, error) {
	has, err := a.db.HasAdministrator(ctx)
	return has, unavailable(err)
}

// A NewUser is a user to be added.
type NewUser struct {
	Name string
	Role repository.Role
	// Password is nil for a program, which only uses tokens.
	Password *string
	// First refuses the user if there is an administrator.
	First bool
}

// AddUser adds a user.
func (a Accounts) AddUser(ctx context.Context, n NewUser) (user repository.Account, err error) {
	user = repository.Account{Name: UserName(n.Name), Role: n.Role}
	if err := checkUserName(user.Name); err != nil {
		return user, err
	}
	if err := checkRole(n.Role); err != nil {
		return user, err
	}
	if n.Password != nil {
		if user.Hash, err = hashPassword(ctx, *n.Password); err != nil {
			return user, err
		}
	}
	added, err := a.db.AddAccount(ctx, user, n.First)
	return added, aboutUser(err, user.Name)
}

// A UserChange leaves alone what it does not set.
type UserChange struct {
	Role     repository.Role
	Password *string
	Disabled *bool
}

// String describes the change for the audit log.
func (c UserChange) String() string {
	var parts []string
	if c.Role != "" {
		parts = append(parts, "role "+string(c.Role))
	}
	if c.Password != nil {
		parts = append(parts, "new password")
	}
	if c.Disabled != nil {
		parts = append(parts, map[bool]string{true: "disabled", false: "enabled"}[*c.Disabled])
	}
	return strings.Join(parts, ", ")
}

// ChangeUser changes a user, which ends their sessions. It never takes away the last administrator.
func (a Accounts) ChangeUser(ctx context.Context, name string, c UserChange) (repository.Account, error) {
	user, err := a.User(ctx, name)
	switch {
	case err != nil:
	case c == UserChange{}:
		err = refuse(ErrInvalid, "name something to change: the role, the password, or whether the user is disabled")
	case user.Subject != "" && (c.Role != "" || c.Password != nil):
		err = refuse(ErrInvalid, "the role and password of %s come from the OIDC provider; change them there", user.Name)
	case c.Role != "":
		err = checkRole(c.Role)
	}
	if err == nil && c.Password != nil {
		user.Hash, err = hashPassword(ctx, *c.Password)
	}
	if err != nil {
		return user, err
	}
	changed, err := a.db.ChangeAccount(ctx, user.Name, func(stored *repository.Account) {
		if c.Role != "" {
			stored.Role = c.Role
		}
		if c.Password != nil {
			stored.Hash = user.Hash
		}
		if c.Disabled != nil {
			stored.Disabled = *c.Disabled
		}
	})
	return changed, aboutUser(err, user.Name)
}

// RemoveUser removes a user with their sessions and tokens, unless they are the last administrator.
func (a Accounts) RemoveUser(ctx context.Context, name string) error {
	return aboutUser(a.db.RemoveAccount(ctx, UserName(name)), name)
}

// CheckPassword returns the user whose password it is, or ErrForbidden. With
// that error the user is still returned, if there is one of that name.
func (a Accounts) CheckPassword(ctx context.Context, name, secret string) (repository.Account, error) {
	user, err := a.User(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return user, err
	}
	matches, err := password.Matches(ctx, user.Hash, secret)
	switch {
	case err != nil:
		return user, refuse(ErrUnavailable, "%v", err)
	case !matches || user.Disabled:
		return user, refuse(ErrForbidden, "the name or the password is wrong, or the user is disabled")
	}
	return user, nil
}

// Admit returns the user whom an OIDC provider vouches for, with the role that
// it gives. The subject identifies them, so the name counts only the first time,
// and never opens another user's account. Without a role they lose their sessions and tokens.
func (a Accounts) Admit(ctx context.Context, subject, name string, role repository.Role) (user repository.Account, err error) {
	name = UserName(name)
	if role == "" {
		if err := a.db.ShutOutSubject(ctx, subject); err != nil {
			return user, unavailable(err)
		}
		return user, refuse(ErrForbidden, "the provider gives %.100s no role in Sluice; ask an administrator for one", name)
	}
	if err := checkUserName(name); err != nil {
		return user, err
	}
	if user, err = a.db.AdmitSubject(ctx, subject, name, role); user.Disabled {
		return user, refuse(ErrForbidden, "the user %s is disabled", user.Name)
	}
	return user, aboutUser(err, name)
}
