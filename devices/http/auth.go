package http

import (
	"encoding/base64"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// Auth holds http-send's authentication settings.
type Auth struct {
	Basic  *Basic         `yaml:"basic" doc:"A user and a password."`
	Bearer devices.Secret `yaml:"bearer" doc:"A fixed bearer token."`
	OAuth2 *OAuth2        `yaml:"oauth2" doc:"Bearer tokens by the OAuth2 client-credentials grant, shared by all lanes until 10s before they expire. After a 401 the request is sent once more with a new token. Failing to get a token is an outage."`
}

// Basic holds the settings of basic authentication.
type Basic struct {
	User     string         `yaml:"user" required:"true" doc:"The user's name."`
	Password devices.Secret `yaml:"password" doc:"The user's password."`
}

// Validate implements [devices.Validator].
func (a Auth) Validate() []devices.Problem {
	methods := 0
	for _, set := range []bool{a.Basic != nil, a.Bearer != "", a.OAuth2 != nil} {
		if set {
			methods++
		}
	}
	problems := devices.Require(methods == 1, "set exactly one of basic, bearer and oauth2, and give it a value")
	return append(problems, tokenProblems(a.Bearer, "bearer")...)
}

// Validate implements [devices.Validator].
func (b Basic) Validate() []devices.Problem {
	return devices.Require(!strings.Contains(b.User, ":"), "a user's name cannot contain a colon; put the password in the password setting", "user")
}

// trimmed returns a token without surrounding white space, as it is sent in a
// header.
func trimmed(token devices.Secret) string { return strings.TrimSpace(string(token)) }

func tokenProblems(token devices.Secret, key string) []devices.Problem {
	if token == "" {
		return nil
	}
	text := trimmed(token)
	return devices.Require(text != "" && httpguts.ValidHeaderFieldValue(text),
		"a token cannot be blank, or contain a line break or a control character", key)
}

// A credential is an Authorization header, with the secrets to redact if the
// partner repeats them.
type credential struct {
	header  string
	secrets *redact.Redactor
	// derived finds the secrets that are not written in the channel file. The
	// engine does not know those, so the device restricts a message whose reply
	// contains one.
	derived *redact.Redactor
}

// minUniqueLength is the length below which a token could occur in a body by
// chance.
const minUniqueLength = 16

// derivedCredential is for a token that was fetched, or made from the password.
func derivedCredential(scheme, token, password string) *credential {
	c := &credential{
		header:  scheme + " " + token,
		secrets: redact.New(token, password),
		derived: redact.New(token),
	}
	if len(token) < minUniqueLength {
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

// newStaticCredential returns the credential from the URL or the settings. Its
// header is empty if neither has one.
func newStaticCredential(auth *Auth, inURL *url.Userinfo) *credential {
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
