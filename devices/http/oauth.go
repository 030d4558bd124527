package http

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// OAuth2 is the settings of the client-credentials grant.
type OAuth2 struct {
	TokenURL      string            `yaml:"token_url" required:"true" doc:"Where to ask for a token."`
	ClientID      string            `yaml:"client_id" required:"true" doc:"The client's id."`
	ClientSecret  devices.Secret    `yaml:"client_secret" doc:"The client's secret, unless its certificate stands for one."`
	CredentialsIn string            `yaml:"credentials_in" enum:"header,body" doc:"Whether the id and the secret go as basic authentication or in the form."`
	Scopes        []string          `yaml:"scopes" doc:"The scopes to ask for."`
	Params        map[string]string `yaml:"params" doc:"More fields for the form, such as audience."`
}

// SetDefaults gives the values of the keys that a file leaves out.
func (o *OAuth2) SetDefaults() { o.CredentialsIn = "header" }

// Validate implements [devices.Validator].
func (o OAuth2) Validate() (problems []devices.Problem) {
	if u, err := fullURL(o.TokenURL); err != nil {
		problems = require(false, err.Error(), "token_url")
	} else {
		problems = require(u.User == nil, "the URL cannot have a user: set client_id and client_secret", "token_url")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Params)) {
		problems = append(problems, require(!slices.Contains([]string{"scope", "client_id", "client_secret"}, name),
			"this comes from scopes, client_id or client_secret: set it there", "params", name)...)
	}
	return problems
}

// tokens fetches access tokens, and keeps the latest for all lanes.
type tokens struct {
	grant  clientcredentials.Config
	host   string
	client *http.Client
	// secrets hides the client's, should the server repeat it.
	secrets *redact.Redactor

	// turn is a lock that a caller can give up waiting for. It guards the rest.
	turn    chan struct{}
	token   *oauth2.Token
	current *credential
}

func newTokens(o OAuth2, tls httpcall.TLS, transport http.RoundTripper) (*tokens, error) {
	u, err := fullURL(o.TokenURL)
	if err != nil {
		return nil, err
	}
	t := &tokens{
		grant: clientcredentials.Config{
			ClientID: o.ClientID, ClientSecret: string(o.ClientSecret), TokenURL: u.String(), Scopes: o.Scopes,
			EndpointParams: url.Values{}, AuthStyle: oauth2.AuthStyleInHeader,
		},
		host:    u.Host,
		client:  &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		secrets: redact.New(string(o.ClientSecret), basicToken(url.QueryEscape(o.ClientID), url.QueryEscape(string(o.ClientSecret)))),
		turn:    make(chan struct{}, 1),
	}
	// A client that signs in by its certificate names itself in the form (RFC 8705).
	if o.CredentialsIn == "body" || o.ClientSecret == "" && tls.CertFile != "" {
		t.grant.AuthStyle = oauth2.AuthStyleInParams
	}
	for name, value := range o.Params {
		t.grant.EndpointParams.Set(name, value)
	}
	return t, nil
}

// get returns the kept token, or a new one if that is about to expire or is
// the one that was refused. With an error it may say when to ask again.
func (t *tokens) get(ctx context.Context, refused *credential) (_ *credential, retryAt time.Time, err error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, retryAt, t.explain(ctx.Err())
	}
	if t.token.Valid() && t.current != refused {
		return t.current, retryAt, nil
	}
	if t.token, err = t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client)); err != nil {
		if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			retryAt = httpcall.RetryAfter(answer.Response.Header)
		}
		return nil, retryAt, t.explain(err)
	}
	t.current = derivedCredential("Bearer", t.token.AccessToken, "")
	return t.current, retryAt, nil
}

// explain quotes no more of the server's answer than its error, since the rest may hold a token.
func (t *tokens) explain(err error) error {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("it answered %s %s %s", httpcall.StatusLine(answer.Response.StatusCode), answer.ErrorCode, answer.ErrorDescription)
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return fmt.Errorf("no OAuth2 token from %s: %s", t.host, httpcall.Excerpt(t.secrets.String(httpcall.Plainly(err).Error())))
}
