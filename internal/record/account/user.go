package account

import "time"

// A Role determines what a user may do.
type Role string

// The roles. Each may do everything that the ones before it may.
const (
	Viewer        Role = "viewer"
	Operator      Role = "operator"
	Administrator Role = "administrator"
)

// Roles returns all roles, from the least to the most privileged.
func Roles() []Role { return []Role{Viewer, Operator, Administrator} }

// A User is an account that can sign in.
type User struct {
	ID   int64
	Name string
	Role Role
	// Hash is the hash of the password. It is empty for a user without one.
	Hash string
	// Subject is empty unless the user comes from an OIDC provider.
	Subject  string
	Disabled bool
	// Suspended is true if the OIDC provider gave the user no role at their last sign-in. Their tokens do not work meanwhile.
	Suspended  bool
	CreatedAt  time.Time
	SignedInAt *time.Time
}

// SignInMethod says how the user signs in: password, oidc or none.
func (u User) SignInMethod() string {
	switch {
	case u.Subject != "":
		return "oidc"
	case u.Hash != "":
		return "password"
	}
	return "none"
}

// An Identity is the user or token that a request is made as.
// The repository returns the zero Identity for a session of the built-in admin.
type Identity struct {
	Name string
	Role Role
	// Token is the token's name, and empty for a session.
	Token string
	// Suspended is true for a token whose owner is suspended.
	Suspended bool
}

// A Token describes an API token. The token's secret text is not stored.
type Token struct {
	ID                int64
	Name              string
	Role              Role
	CreatedAt         time.Time
	ExpiresAt, UsedAt *time.Time
}
