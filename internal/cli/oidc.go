package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web"
	"github.com/sluice-engine/sluice/web/auth/sso"
)

const oidcSecretVariable = "SLUICE_OIDC_CLIENT_SECRET"

type oidcFlags struct {
	Issuer        string   `placeholder:"URL" help:"An OpenID Connect provider to sign in with."`
	ClientID      string   `placeholder:"ID" help:"Sluice's client id at the provider. Its secret, if any, is read from SLUICE_OIDC_CLIENT_SECRET."`
	RedirectURL   string   `placeholder:"URL" help:"The console's address as browsers see it, followed by /sign-in/oidc/callback."`
	Scopes        []string `default:"profile,email" help:"The scopes to request in addition to openid (${default})."`
	RoleClaim     string   `default:"groups" placeholder:"NAME" help:"The ID token's claim that decides the role, such as realm_access.roles or a verified email (${default}). The highest matching role counts, and a user with none is refused."`
	Viewer        []string `placeholder:"VALUE" help:"The values of that claim that give the role viewer."`
	Operator      []string `placeholder:"VALUE" help:"The values that give the role operator."`
	Administrator []string `placeholder:"VALUE" help:"The values that give the role administrator."`
}

// provider returns nil if single sign-on is not configured.
func (f oidcFlags) provider() (*sso.Provider, error) {
	roleValues := len(f.Viewer) + len(f.Operator) + len(f.Administrator)
	back, err := url.Parse(f.RedirectURL)
	switch {
	case f.Issuer == "" && f.ClientID == "" && f.RedirectURL == "" && roleValues == 0:
		return nil, nil
	case f.Issuer == "" || f.ClientID == "":
		return nil, errors.New("single sign-on needs both --oidc-issuer and --oidc-client-id")
	case err != nil || back.Host == "" || back.Path != web.OIDCCallback:
		return nil, fmt.Errorf("give --oidc-redirect-url as the console's address followed by %[1]s, such as https://sluice.example.com%[1]s",
			web.OIDCCallback)
	case roleValues == 0:
		return nil, errors.New("single sign-on would let nobody in; give --oidc-viewer, --oidc-operator or --oidc-administrator")
	}
	provider, err := sso.New(sso.Settings{
		Issuer: f.Issuer, ClientID: f.ClientID, ClientSecret: strings.TrimSpace(os.Getenv(oidcSecretVariable)),
		RedirectURL: f.RedirectURL, Scopes: f.Scopes, RoleClaim: f.RoleClaim,
		RoleValues: map[account.Role][]string{account.Viewer: f.Viewer, account.Operator: f.Operator, account.Administrator: f.Administrator},
	})
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer: %w", err)
	}
	return provider, nil
}
