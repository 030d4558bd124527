package access

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-engine/sluice/engine/access/password"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

// Admin is the name of the built-in administrator, who is not a user.
const Admin = "admin"

// CommandLine is the name under which the audit log records changes that are made directly in the database.
const CommandLine = "command line"

const minPassword, maxPassword = 12, 256

// nameCharacters are those of a user's name. None of them has a special meaning in a URL's path.
const nameCharacters = `\pL\pM\pN ._@+'’-`

var userName = regexp.MustCompile(`^[\pL\pN][` + nameCharacters + `]{0,99}$`)

// Accounts are the operations on users, their sessions and tokens, and the audit log.
type Accounts struct{ db *repository.DB }

// New returns the operations on a database's users. They need no running engine.
func New(db *repository.DB) Accounts { return Accounts{db} }

// UserName returns a name as it is stored and compared.
func UserName(typed string) string {
	words := strings.Fields(strings.ToLower(typed))
	return norm.NFC.String(strings.Join(words, " "))
}

func checkUserName(name string) error {
	switch {
	case name == Admin:
		return errs.New(errs.ErrInvalid, "the name %s is kept for the server's own token; choose another", Admin)
	case name == CommandLine:
		return errs.New(errs.ErrInvalid, "the name %s is kept for the audit log; choose another", CommandLine)
	case !userName.MatchString(name):
		return errs.New(errs.ErrInvalid,
			"a user's name has up to 100 letters, digits, spaces and . _ @ + ' -, and begins with a letter or digit; %.64q does not", name)
	}
	return nil
}

func checkRole(role account.Role) error {
	if !slices.Contains(account.Roles(), role) {
		return errs.New(errs.ErrInvalid, "the role is viewer, operator or administrator, not %.64q", role)
	}
	return nil
}

func hashPassword(ctx context.Context, secret string) (string, error) {
	if n := utf8.RuneCountInString(secret); n < minPassword || n > maxPassword {
		return "", errs.New(errs.ErrInvalid, "a password has %d to %d characters", minPassword, maxPassword)
	}
	hash, err := password.Hash(ctx, secret)
	if err != nil {
		return "", errs.New(errs.ErrUnavailable, "%v", err)
	}
	return hash, nil
}

// userError translates an error from reading or changing a user. It returns nil for nil.
func userError(err error, name string) error {
	switch {
	case errors.Is(err, repository.ErrNameTaken):
		return errs.New(errs.ErrInvalid, "there is already a user named %s", name)
	case errors.Is(err, repository.ErrLastAdministrator):
		return errs.New(errs.ErrInvalid, "%s is the last administrator; make another one first", name)
	case errors.Is(err, repository.ErrHasAdministrator):
		return errs.New(errs.ErrForbidden, "there is an administrator already, who can add you")
	}
	return errs.Lookup(err, "user", name)
}

// Users returns all users, by name.
func (a Accounts) Users(ctx context.Context) ([]account.User, error) {
	users, err := accessdb.Users(ctx, a.db)
	return users, errs.Database(err)
}

// User returns one user.
func (a Accounts) User(ctx context.Context, name string) (account.User, error) {
	user, err := accessdb.User(ctx, a.db, UserName(name))
	return user, userError(err, name)
}

// HasAdministrator reports whether some user is an administrator, and is neither disabled nor suspended.
func (a Accounts) HasAdministrator(ctx context.Context) (bool, error) {
	has, err := accessdb.HasAdministrator(ctx, a.db)
	return has, errs.Database(err)
}

// A NewUser is a user to be added.
type NewUser struct {
	Name string
	Role account.Role
	// Password is nil for a program, which only uses tokens.
	Password *string
	// First refuses the user if there is an administrator.
	First bool
}

// AddUser adds a user.
func (a Accounts) AddUser(ctx context.Context, n NewUser) (user account.User, err error) {
	user = account.User{Name: UserName(n.Name), Role: n.Role}
	if err := checkUserName(user.Name); err != nil {
		return user, err
	}
	if err := checkRole(n.Role); err != nil {
		return user, err
	}
	if n.Password != nil {
		user.Hash, err = hashPassword(ctx, *n.Password)
		if err != nil {
			return user, err
		}
	}
	added, err := accessdb.AddUser(ctx, a.db, user, n.First)
	return added, userError(err, user.Name)
}

// A UserChange is a change to a user. Its zero fields change nothing.
type UserChange struct {
	Role     account.Role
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
		state := "enabled"
		if *c.Disabled {
			state = "disabled"
		}
		parts = append(parts, state)
	}
	return strings.Join(parts, ", ")
}

// ChangeUser changes a user, which ends their sessions. It never takes away the last administrator.
func (a Accounts) ChangeUser(ctx context.Context, name string, c UserChange) (account.User, error) {
	user, err := a.User(ctx, name)
	switch {
	case err != nil:
	case c == UserChange{}:
		err = errs.New(errs.ErrInvalid, "name something to change: the role, the password, or whether the user is disabled")
	case user.Subject != "" && (c.Role != "" || c.Password != nil):
		err = errs.New(errs.ErrInvalid, "the role and password of %s come from the OIDC provider; change them there", user.Name)
	case c.Role != "":
		err = checkRole(c.Role)
	}
	if err == nil && c.Password != nil {
		user.Hash, err = hashPassword(ctx, *c.Password)
	}
	if err != nil {
		return user, err
	}
	changed, err := accessdb.ChangeUser(ctx, a.db, user.Name, func(stored *account.User) {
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
	return changed, userError(err, user.Name)
}

// RemoveUser removes a user with their sessions and tokens, unless they are the last administrator.
func (a Accounts) RemoveUser(ctx context.Context, name string) error {
	return userError(accessdb.RemoveUser(ctx, a.db, UserName(name)), name)
}

// CheckPassword returns the user whose password it is, or ErrForbidden. With
// that error the user is still returned, if there is one of that name.
func (a Accounts) CheckPassword(ctx context.Context, name, secret string) (account.User, error) {
	user, err := a.User(ctx, name)
	if err != nil && !errors.Is(err, errs.ErrNotFound) {
		return user, err
	}
	matches, err := password.Matches(ctx, user.Hash, secret)
	switch {
	case err != nil:
		return user, errs.New(errs.ErrUnavailable, "%v", err)
	case !matches || user.Disabled:
		return user, errs.New(errs.ErrForbidden, "the name or the password is wrong, or the user is disabled")
	}
	return user, nil
}
