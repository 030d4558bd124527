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
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// OAuth2 holds the settings of the client-credentials grant.
type OAuth2 struct {
	TokenURL      string            `yaml:"token_url" required:"true" doc:"Where to ask for a token. The device's tls settings apply to it."`
	ClientID      string            `yaml:"client_id" required:"true" doc:"The client's id."`
	ClientSecret  devices.Secret    `yaml:"client_secret" doc:"The client's secret. With a client certificate it can be left out, and client_id is then sent in the form (RFC 8705)."`
	CredentialsIn string            `yaml:"credentials_in" enum:"header,body" doc:"Whether the id and the secret go as basic authentication or in the form."`
	Scopes        []string          `yaml:"scopes" doc:"The scopes to ask for."`
	Params        map[string]string `yaml:"params" doc:"More fields for the form, such as audience."`
}

// SetDefaults sets the values of the keys that a file leaves out.
func (o *OAuth2) SetDefaults() { o.CredentialsIn = "header" }

// Validate implements [devices.Validator].
func (o OAuth2) Validate() (problems []devices.Problem) {
	if u, err := fullURL(o.TokenURL); err != nil {
		problems = devices.Require(false, err.Error(), "token_url")
	} else {
		problems = devices.Require(u.User == nil, "the URL cannot have a user: set client_id and client_secret", "token_url")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Params)) {
		problems = append(problems, devices.Require(!slices.Contains([]string{"scope", "client_id", "client_secret"}, name),
			"this comes from scopes, client_id or client_secret: set it there", "params", name)...)
	}
	return problems
}

// A tokenSource fetches access tokenSource, and caches the latest for all lanes.
type tokenSource struct {
	grant  clientcredentials.Config
	host   string
	client *http.Client
	// secrets redacts the client's secret if the server repeats it.
	secrets *redact.Redactor

	// lock guards the fields below. It is a channel so that a caller can stop
	// waiting when its context ends.
	lock    chan struct{}
	token   *oauth2.Token
	current *credential
}

func newTokenSource(o OAuth2, tls httpcall.TLS, transport http.RoundTripper) (*tokenSource, error) {
	u, err := fullURL(o.TokenURL)
	if err != nil {
		return nil, err
	}
	secret := string(o.ClientSecret)
	basicAuth := basicToken(url.QueryEscape(o.ClientID), url.QueryEscape(secret))
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t := &tokenSource{
		grant: clientcredentials.Config{
			ClientID:       o.ClientID,
			ClientSecret:   secret,
			TokenURL:       u.String(),
			Scopes:         o.Scopes,
			EndpointParams: url.Values{},
			AuthStyle:      oauth2.AuthStyleInHeader,
		},
		host:    u.Host,
		client:  &http.Client{Transport: transport, CheckRedirect: noRedirect},
		secrets: redact.New(secret, basicAuth),
		lock:    make(chan struct{}, 1),
	}
	// A client that authenticates with its certificate sends its id in the form (RFC 8705).
	usesCertificate := secret == "" && tls.CertFile != ""
	if o.CredentialsIn == "body" || usesCertificate {
		t.grant.AuthStyle = oauth2.AuthStyleInParams
	}
	for name, value := range o.Params {
		t.grant.EndpointParams.Set(name, value)
	}
	return t, nil
}

// get returns the cached token. It fetches a new one if the cached token is
// about to expire or is the one that was refused. With an error, retryAt is set
// if the server said when to retry.
func (t *tokenSource) get(ctx context.Context, refused *credential) (_ *credential, retryAt time.Time, err error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return nil, retryAt, t.explain(ctx.Err())
	}
	if t.token.Valid() && t.current != refused {
		return t.current, retryAt, nil
	}
	t.token, err = t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if err != nil {
		if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			retryAt = httpcall.RetryAfter(answer.Response.Header)
		}
		return nil, retryAt, t.explain(err)
	}
	t.current = derivedCredential("Bearer", t.token.AccessToken, "")
	return t.current, retryAt, nil
}

// explain describes a failed token request. It quotes only the error fields of
// the server's answer, because the rest may contain a token.
func (t *tokenSource) explain(err error) error {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("it answered %s %s %s", httpcall.StatusLine(answer.Response.StatusCode), answer.ErrorCode, answer.ErrorDescription)
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	text := t.secrets.String(httpcall.SimplifyError(err).Error())
	return fmt.Errorf("no OAuth2 token from %s: %s", t.host, httpcall.Excerpt(text))
}
