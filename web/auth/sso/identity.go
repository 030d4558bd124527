package sso

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sluice-engine/sluice/internal/record/account"
)

// An Identity is the user that the provider has authenticated.
type Identity struct {
	// Subject never changes, and no other provider has it.
	Subject string
	// Names are what the user might be called, the best first. There is at least one.
	Names []string
	// Role is the highest role that the claims give, or empty if they give none.
	Role account.Role
	// WhyNoRole explains an empty Role, in words that the user may see.
	WhyNoRole string
	// RoleUnknown is true if Role is empty only because the provider has not told everything. The user may still be
	// entitled to one.
	RoleUnknown bool
	// UserInfoError is why the userinfo endpoint could not be read, if it was needed. It is only for the log.
	UserInfoError error
}

var errOtherSubject = errors.New("the OIDC provider's userinfo is about another subject than its ID token")

// identify reads the claims of a verified ID token. It looks for any that are missing at the userinfo endpoint, and
// then in the access token.
func (p *Provider) identify(ctx context.Context, provider *oidc.Provider, id *oidc.IDToken, access *oauth2.Token) (Identity, error) {
	var inToken map[string]any
	if err := id.Claims(&inToken); err != nil {
		return Identity{}, fmt.Errorf("read the ID token: %w", err)
	}
	all := claims{}
	all.add(inToken)

	who := Identity{Subject: id.Issuer + " " + id.Subject}
	roleClaims := p.settings.RoleClaims
	hasUserName := all["preferred_username"] != nil || all["email"] != nil
	if provider.UserInfoEndpoint() != "" && (!hasUserName || !all.hasAll(roleClaims)) {
		info, err := readUserInfo(ctx, provider, id, access)
		if errors.Is(err, errOtherSubject) {
			return Identity{}, err
		}
		who.UserInfoError = err
		all.add(info)
	}
	if !all.hasAll(roleClaims) {
		all.add(p.readAccessToken(ctx, provider, id, access))
	}

	who.Names = append(all.userNames(), id.Subject)
	who.Role = p.settings.role(all)
	if who.Role != "" {
		return who, nil
	}
	who.WhyNoRole = p.settings.explainNoRole(all, p.unusedScopes(provider))
	who.RoleUnknown = slices.ContainsFunc(roleClaims, all.isWithheld)
	if who.UserInfoError != nil && !all.hasAll(roleClaims) {
		who.WhyNoRole += ". The provider's userinfo endpoint failed, so try again; the server's log has the cause"
		who.RoleUnknown = true
	}
	return who, nil
}

func readUserInfo(ctx context.Context, provider *oidc.Provider, id *oidc.IDToken, access *oauth2.Token) (source map[string]any, err error) {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(access))
	if err != nil {
		// The error has the response, which may quote the token.
		return nil, fmt.Errorf("read the OIDC provider's userinfo: %.300s", strings.ReplaceAll(err.Error(), access.AccessToken, "[redacted]"))
	}
	if info.Subject != id.Subject {
		return nil, errOtherSubject
	}
	err = info.Claims(&source)
	return source, err
}

// readAccessToken returns the claims of an access token that the provider has signed for this client and this user.
// By default Keycloak has a user's roles nowhere else. Most other providers' tokens are opaque, and give nil.
func (p *Provider) readAccessToken(ctx context.Context, provider *oidc.Provider, id *oidc.IDToken, access *oauth2.Token) map[string]any {
	// The audience of an access token is an API. The client is named in azp.
	token, err := provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, access.AccessToken)
	if err != nil || token.Subject != id.Subject {
		return nil
	}
	var source map[string]any
	err = token.Claims(&source)
	if err != nil || source["azp"] != p.settings.ClientID {
		return nil
	}
	return source
}

// unusedScopes returns the scopes that the provider offers and the settings do not ask for.
func (p *Provider) unusedScopes(provider *oidc.Provider) []string {
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	_ = provider.Claims(&offered) // the list is optional, and only improves a message
	return slices.DeleteFunc(offered.Scopes, func(scope string) bool { return slices.Contains(p.settings.Scopes, scope) })
}
