package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

const (
	// SessionLife is how long a sign-in lasts.
	SessionLife = 12 * time.Hour
	// maxSessions and maxTokens are for each user.
	maxSessions, maxTokens = 20, 100
	// tokenPrefix makes a token recognizable to people and to secret scanners.
	tokenPrefix = "sluice_"
)

var tokenName = regexp.MustCompile(`^[\pL\pM\pN\pP\pS ]{1,100}$`)

// secretDigest needs no salt or slowness, since each secret has 128 random bits.
func secretDigest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// sessionDigests are what a session's code may be stored as: a user's, and the built-in admin's.
func sessionDigests(code, adminToken string) [][]byte {
	return [][]byte{secretDigest("user " + code), secretDigest("admin " + code + " " + adminToken)}
}

// StartSession returns the code of a new session. For the zero user it is the
// built-in admin's, and is valid only while the server's token stays the same.
func (a Accounts) StartSession(ctx context.Context, user account.User, adminToken string) (string, error) {
	code := rand.Text()
	digests := sessionDigests(code, adminToken)
	if user.ID == 0 {
		digests = digests[1:]
	}
	err := accessdb.AddSession(ctx, a.db, user, digests[0], SessionLife, maxSessions)
	if errors.Is(err, repository.ErrNotFound) {
		return "", errs.New(errs.ErrForbidden, "the user has just been changed; sign in again")
	}
	return code, errs.Database(err)
}

// Session returns who has the session, or the zero identity if nobody does.
func (a Accounts) Session(ctx context.Context, code, adminToken string) (account.Identity, error) {
	if code == "" {
		return account.Identity{}, nil
	}
	identity, err := accessdb.FindSession(ctx, a.db, sessionDigests(code, adminToken))
	if err == nil && identity.Name == "" {
		identity = account.Identity{Name: Admin, Role: account.Administrator}
	}
	return identity, ignoreNotFound(err)
}

// EndSession ends a session, if there is one with the code.
func (a Accounts) EndSession(ctx context.Context, code, adminToken string) error {
	return errs.Database(accessdb.EndSession(ctx, a.db, sessionDigests(code, adminToken)))
}

// Bearer returns who has the API token, or the zero identity if nobody does. The token of a suspended user has no name
// and no role.
func (a Accounts) Bearer(ctx context.Context, token string) (account.Identity, error) {
	token = strings.TrimSpace(token)
	if !strings.HasPrefix(token, tokenPrefix) {
		return account.Identity{}, nil
	}
	identity, err := accessdb.UseToken(ctx, a.db, secretDigest(token))
	if identity.Suspended {
		return account.Identity{Suspended: true}, nil
	}
	return identity, ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, repository.ErrNotFound) {
		return nil
	}
	return errs.Database(err)
}

// A NewToken is an API token to be made.
type NewToken struct {
	Name string
	// Role is the owner's if it is empty.
	Role account.Role
	// Life is 0 for a token that does not expire.
	Life time.Duration
}

// AddToken makes a token for a user. Its secret is returned only this once.
func (a Accounts) AddToken(ctx context.Context, owner string, n NewToken) (t account.Token, secret string, err error) {
	user, tokens, err := a.Tokens(ctx, owner)
	if err != nil {
		return t, "", err
	}
	t = account.Token{Name: strings.TrimSpace(n.Name), Role: cmp.Or(n.Role, user.Role)}
	roles := account.Roles()
	switch {
	case !tokenName.MatchString(t.Name):
		err = errs.New(errs.ErrInvalid, "a token needs a name of up to 100 characters, on one line, that says what it is for")
	case slices.Index(roles, t.Role) > slices.Index(roles, user.Role):
		err = errs.New(errs.ErrInvalid, "%s has the role %s, and a token cannot have a higher one than its owner", user.Name, user.Role)
	case len(tokens) >= maxTokens:
		err = errs.New(errs.ErrInvalid, "%s has %d tokens, which is the limit; revoke one first", user.Name, maxTokens)
	default:
		err = checkRole(t.Role)
	}
	if err != nil {
		return t, "", err
	}
	if n.Life != 0 {
		t.ExpiresAt = new(time.Now().Add(n.Life))
	}
	secret = tokenPrefix + rand.Text()
	added, err := accessdb.AddToken(ctx, a.db, user.ID, t, secretDigest(secret))
	if errors.Is(err, repository.ErrNameTaken) {
		return t, "", errs.New(errs.ErrInvalid, "%s already has a token named %q; revoke it, or choose another name", user.Name, t.Name)
	}
	return added, secret, userError(err, user.Name)
}

// Tokens returns a user with their tokens.
func (a Accounts) Tokens(ctx context.Context, owner string) (account.User, []account.Token, error) {
	user, err := a.User(ctx, owner)
	if err != nil {
		return user, nil, err
	}
	tokens, err := accessdb.Tokens(ctx, a.db, user.ID)
	return user, tokens, errs.Database(err)
}

// RevokeToken ends a user's token at once, on every node.
func (a Accounts) RevokeToken(ctx context.Context, owner, name string) (account.Token, error) {
	user, err := a.User(ctx, owner)
	if err != nil {
		return account.Token{}, err
	}
	token, err := accessdb.RemoveToken(ctx, a.db, user.ID, name)
	return token, errs.Lookup(err, "token", name)
}
