package http

import (
	"encoding/base64"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// Auth is how http-send signs in.
type Auth struct {
	Basic  *Basic         `yaml:"basic" doc:"A user and a password."`
	Bearer devices.Secret `yaml:"bearer" doc:"A fixed bearer token."`
	OAuth2 *OAuth2        `yaml:"oauth2" doc:"Bearer tokens from an OAuth2 server, by the client-credentials grant."`
}

// Basic is the settings of basic authentication.
type Basic struct {
	User     string         `yaml:"user" required:"true" doc:"The user's name."`
	Password devices.Secret `yaml:"password" doc:"The user's password."`
}

// Validate implements [devices.Validator].
func (a Auth) Validate() []devices.Problem {
	ways := 0
	for _, set := range []bool{a.Basic != nil, a.Bearer != "", a.OAuth2 != nil} {
		if set {
			ways++
		}
	}
	return append(require(ways == 1, "set exactly one of basic, bearer and oauth2, and give it a value"), tokenProblems(a.Bearer, "bearer")...)
}

// Validate implements [devices.Validator].
func (b Basic) Validate() []devices.Problem {
	return require(!strings.Contains(b.User, ":"), "a user's name cannot hold a colon; the password has a key of its own", "user")
}

// trimmed returns a token as a header carries it.
func trimmed(token devices.Secret) string { return strings.TrimSpace(string(token)) }

func tokenProblems(token devices.Secret, key string) []devices.Problem {
	return require(token == "" || trimmed(token) != "" && httpguts.ValidHeaderFieldValue(trimmed(token)),
		"a token cannot be blank, or hold a line break or a control character", key)
}

// A credential is an Authorization header, and what to hide should the partner repeat it.
type credential struct {
	header  string
	secrets *redact.Redactor
	// derived finds the secrets that the channel file doesn't spell out. The engine
	// does not know those, so the device restricts a reply that holds one.
	derived *redact.Redactor
}

// shortestUnique is the length below which a token could occur in a body by chance.
const shortestUnique = 16

// derivedCredential is for a token that was fetched, or made from the password.
func derivedCredential(scheme, token, password string) *credential {
	c := &credential{scheme + " " + token, redact.New(token, password), redact.New(token)}
	if len(token) < shortestUnique {
		c.derived = redact.New(c.header)
	}
	return c
}

func basicToken(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

func basicCredential(user, password string) *credential {
	return derivedCredential("Basic", basicToken(user, password), password)
}

// fixedCredential has no header if neither the settings nor the URL give one.
func fixedCredential(auth *Auth, inURL *url.Userinfo) *credential {
	switch {
	case inURL != nil:
		password, _ := inURL.Password()
		return basicCredential(inURL.Username(), password)
	case auth != nil && auth.Basic != nil:
		return basicCredential(auth.Basic.User, string(auth.Basic.Password))
	case auth != nil && auth.Bearer != "":
		return &credential{header: "Bearer " + trimmed(auth.Bearer), secrets: redact.New(trimmed(auth.Bearer))}
	}
	return new(credential)
}
