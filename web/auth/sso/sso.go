// Package sso signs people in at an OpenID Connect provider, by the code flow with PKCE.
package sso

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sluice-engine/sluice/internal/record/account"
)

// Settings say which provider to trust, and what its claims mean.
type Settings struct {
	Issuer, ClientID, ClientSecret, RedirectURL string
	// Scopes are asked for beside openid.
	Scopes []string
	// RoleClaim names a claim of the ID token, or is a path to one with dots between its parts.
	RoleClaim string
	// RoleValues are the values of that claim that give each role.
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

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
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
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, RedirectURL: s.RedirectURL, Endpoint: found.Endpoint(),
		Scopes: append([]string{oidc.ScopeOpenID}, s.Scopes...),
	}, nil
}

// A Flow is the state of one sign-in, which ties the callback to the redirect that began it. Only the browser
// stores it.
type Flow struct{ State, Nonce, Verifier string }

// Begin starts a flow, and returns the provider's URL to which the browser must be sent.
func (p *Provider) Begin(ctx context.Context) (address string, v Flow, err error) {
	_, config, err := p.discover(ctx)
	if err != nil {
		return "", v, err
	}
	v = Flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return config.AuthCodeURL(v.State, oidc.Nonce(v.Nonce), oauth2.S256ChallengeOption(v.Verifier)), v, nil
}

// An Identity is the user that the provider has authenticated.
type Identity struct {
	// Subject never changes, and no other provider has it.
	Subject string
	Name    string
	// Role is the highest role that the claim gives, or empty if it gives none.
	Role account.Role
}

// Finish exchanges the code from the callback for the user's identity.
func (p *Provider) Finish(ctx context.Context, v Flow, code string) (Identity, error) {
	provider, config, err := p.discover(ctx)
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
	var claims map[string]any
	if err := token.Claims(&claims); err != nil {
		return Identity{}, fmt.Errorf("read the ID token: %w", err)
	}
	name, _ := claims["preferred_username"].(string)
	email, _ := claims["email"].(string)
	return Identity{Subject: token.Issuer + " " + token.Subject, Name: cmp.Or(name, email, token.Subject), Role: p.role(claims)}, nil
}

func (p *Provider) role(claims map[string]any) (highest account.Role) {
	claim, isTopLevel := claims[p.settings.RoleClaim]
	if !isTopLevel {
		claim = claims
		for part := range strings.SplitSeq(p.settings.RoleClaim, ".") {
			object, _ := claim.(map[string]any)
			claim = object[part]
		}
	}
	values, isList := claim.([]any)
	if !isList {
		values = []any{claim}
	}
	// At some providers anyone can type any address into their profile.
	if p.settings.RoleClaim == "email" && claims["email_verified"] != true {
		return ""
	}
	for _, role := range account.Roles() {
		for _, value := range p.settings.RoleValues[role] {
			if value != "" && slices.Contains(values, any(value)) {
				highest = role
			}
		}
	}
	return highest
}
