// Package sso signs people in at an OpenID Connect provider, by the code flow with PKCE.
package sso

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sluice-engine/sluice/internal/record/account"
)

// Settings say which provider to trust, and what its claims mean.
type Settings struct {
	Issuer, ClientID, ClientSecret string
	// RedirectURL is the URL of the callback. If it is empty, each request determines it.
	RedirectURL string
	// Scopes are asked for beside openid.
	Scopes []string
	// RoleClaims decide the role. Each is the name of a claim, or a path to one with dots between its parts.
	RoleClaims []string
	// RoleValues are the values of those claims that give each role.
	RoleValues map[account.Role][]string
}

// A Provider is an OIDC provider. Its configuration is fetched at the first sign-in, so a server can start while
// it is down.
type Provider struct {
	settings   Settings
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

// New checks the settings, without touching the network.
func New(s Settings) (*Provider, error) {
	issuer, err := url.Parse(s.Issuer)
	if err != nil || issuer.Host == "" {
		return nil, errors.New("the issuer is a URL, such as https://id.example.com")
	}
	address, _ := netip.ParseAddr(issuer.Hostname()) // a name is not loopback
	isLocal := address.IsLoopback() || issuer.Hostname() == "localhost"
	isLocalHTTP := issuer.Scheme == "http" && isLocal
	if issuer.Scheme != "https" && !isLocalHTTP {
		return nil, errors.New("the issuer must use https, unless it is on this machine")
	}
	return &Provider{settings: s, client: &http.Client{Timeout: 10 * time.Second}}, nil
}

// RedirectURL returns [Settings.RedirectURL].
func (p *Provider) RedirectURL() string { return p.settings.RedirectURL }

func (p *Provider) discover(ctx context.Context, callback string) (*oidc.Provider, *oauth2.Config, error) {
	found := p.discovered.Load()
	s := p.settings
	if found == nil {
		var err error
		if found, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), s.Issuer); err != nil {
			return nil, nil, fmt.Errorf("read the OIDC provider's configuration: %w", err)
		}
		p.discovered.Store(found)
	}
	return found, &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, RedirectURL: callback, Endpoint: found.Endpoint(),
		Scopes: append([]string{oidc.ScopeOpenID}, s.Scopes...),
	}, nil
}

// A Flow is the state of one sign-in, which ties the callback to the redirect that began it. Only the browser
// stores it.
type Flow struct{ State, Nonce, Verifier string }

// Begin starts a flow, and returns the provider's URL to which the browser must be sent.
func (p *Provider) Begin(ctx context.Context, callback string) (address string, v Flow, err error) {
	_, config, err := p.discover(ctx, callback)
	if err != nil {
		return "", v, err
	}
	v = Flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return config.AuthCodeURL(v.State, oidc.Nonce(v.Nonce), oauth2.S256ChallengeOption(v.Verifier)), v, nil
}

// Finish exchanges the code from the callback for the user's identity. callback is the URL that [Provider.Begin] got.
func (p *Provider) Finish(ctx context.Context, v Flow, callback, code string) (Identity, error) {
	provider, config, err := p.discover(ctx, callback)
	if err != nil {
		return Identity{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	response, err := config.Exchange(ctx, code, oauth2.VerifierOption(v.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the response may quote the request, which contains the secret.
		return Identity{}, fmt.Errorf("the OIDC provider refused the code: status %d, error %.64q", refusal.Response.StatusCode,
			refusal.ErrorCode)
	}
	if err != nil {
		return Identity{}, fmt.Errorf("exchange the code at the OIDC provider: %w", err)
	}
	signed, _ := response.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, signed)
	if err != nil {
		return Identity{}, fmt.Errorf("verify the ID token: %w", err)
	}
	if v.Nonce == "" || token.Nonce != v.Nonce || token.Subject == "" {
		return Identity{}, errors.New("the ID token is for another sign-in, or has no subject")
	}
	return p.identify(ctx, provider, token, response)
}
