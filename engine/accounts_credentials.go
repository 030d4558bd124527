package engine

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

	"github.com/sluice-engine/sluice/repository"
)

const (
	// SessionLife is how long a sign-in lasts.
	SessionLife = 12 * time.Hour
	// maxSessions and maxTokens are for each user.
	maxSessions, maxTokens = 20, 100
	// tokenPrefix lets people and scanners know a token when they see one.
	tokenPrefix = "sluice_"
)

var tokenName = regexp.MustCompile(`^[\pL\pM\pN\pP\pS ]{1,100}$`)

// secretDigest needs no salt or slowness, since each secret holds 128 random bits.
func secretDigest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// sessionDigests are what a session's code may be stored as: a user's, and the built-in admin's.
func sessionDigests(code, adminToken string) [][]byte {
	return [][]byte{secretDigest("user " + code), secretDigest("admin " + code + " " + adminToken)}
}

// StartSession returns the code of a new session. For the zero user it is the
// built-in admin's, and is good only while the server's token stays the same.
func (a Accounts) StartSession(ctx context.Context, user repository.Account, adminToken string) (string, error) {
	code := rand.Text()
	digests := sessionDigests(code, adminToken)
	if user.ID == 0 {
		digests = digests[1:]
	}
	err := a.db.AddSignIn(ctx, user, digests[0], SessionLife, maxSessions)
	if errors.Is(err, repository.ErrNotFound) {
		return "", refuse(ErrForbidden, "the user has just been changed; sign in again")
	}
	return code, unavailable(err)
}

// Session returns who has the session, or the zero Holder if nobody does.
func (a Accounts) Session(ctx context.Context, code, adminToken string) (repository.Holder, error) {
	if code == "" {
		return repository.Holder{}, nil
	}
	holder, err := a.db.SignIn(ctx, sessionDigests(code, adminToken))
	if err == nil && holder.Name == "" {
		holder = repository.Holder{Name: Admin, Role: repository.Administrator}
	}
	return holder, unlessAbsent(err)
}

// EndSession ends a session, if there is one with the code.
func (a Accounts) EndSession(ctx context.Context, code, adminToken string) error {
	return unavailable(a.db.EndSignIn(ctx, sessionDigests(code, adminToken)))
}

// Bearer returns who has the API token, or the zero Holder if nobody does.
func (a Accounts) Bearer(ctx context.Context, token string) (repository.Holder, error) {
	if token = strings.TrimSpace(token); !strings.HasPrefix(token, tokenPrefix) {
		return repository.Holder{}, nil
	}
	holder, err := a.db.UseToken(ctx, secretDigest(token))
	return holder, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, repository.ErrNotFound) {
		return nil
	}
	return unavailable(err)
}

// A NewToken is an API token to be made.
type NewToken struct {
	Name string
	// Role is the owner's if it is empty.
	Role repository.Role
	// Life is 0 for a token that does not expire.
	Life time.Duration
}

// AddToken makes a token for a user. Its secret cannot be had again.
func (a Accounts) AddToken(ctx context.Context, owner string, n NewToken) (t repository.Token, secret string, err error) {
	user, tokens, err := a.Tokens(ctx, owner)
	if err != nil {
		return t, "", err
	}
	t = repository.Token{Name: strings.TrimSpace(n.Name), Role: cmp.Or(n.Role, user.Role)}
	switch roles := repository.Roles(); {
	case !tokenName.MatchString(t.Name):
		err = refuse(ErrInvalid, "a token needs a name of up to 100 characters, on one line, that says what it is for")
	case slices.Index(roles, t.Role) > slices.Index(roles, user.Role):
		err = refuse(ErrInvalid, "%s has the role %s, and a token cannot have a higher one than its owner", user.Name, user.Role)
	case len(tokens) >= maxTokens:
		err = refuse(ErrInvalid, "%s has %d tokens, which is the limit; revoke one first", user.Name, maxTokens)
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
	added, err := a.db.AddToken(ctx, user.ID, t, secretDigest(secret))
	if errors.Is(err, repository.ErrNameTaken) {
		return t, "", refuse(ErrInvalid, "%s already has a token named %q; revoke it, or choose another name", user.Name, t.Name)
	}
	return added, secret, aboutUser(err, user.Name)
}

// Tokens returns a user with their tokens.
func (a Accounts) Tokens(ctx context.Context, owner string) (repository.Account, []repository.Token, error) {
	user, err := a.User(ctx, owner)
	if err != nil {
		return user, nil, err
	}
	tokens, err := a.db.Tokens(ctx, user.ID)
	return user, tokens, unavailable(err)
}

// RevokeToken ends a user's token at once, on every node.
func (a Accounts) RevokeToken(ctx context.Context, owner, name string) (repository.Token, error) {
	user, err := a.User(ctx, owner)
	if err != nil {
		return repository.Token{}, err
	}
	token, err := a.db.RemoveToken(ctx, user.ID, name)
	return token, missing(err, "token", name)
}
