package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/sluice-engine/sluice/internal/sso"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/web"
)

const oidcSecretVariable = "SLUICE_OIDC_CLIENT_SECRET"

type oidcFlags struct {
	Issuer        string   `placeholder:"URL" help:"An OpenID Connect provider to sign in with."`
	ClientID      string   `placeholder:"ID" help:"Sluice's id there. Its secret, if any, is read from SLUICE_OIDC_CLIENT_SECRET."`
	RedirectURL   string   `placeholder:"URL" help:"The console's address as browsers see it, followed by /sign-in/oidc/callback."`
	Scopes        []string `default:"profile,email" help:"The scopes to ask for beside openid (${default})."`
	RoleClaim     string   `default:"groups" placeholder:"NAME" help:"The ID token's claim that decides the role (${default})."`
	Viewer        []string `placeholder:"VALUE" help:"The values of that claim that make a viewer."`
	Operator      []string `placeholder:"VALUE" help:"Those that make an operator."`
	Administrator []string `placeholder:"VALUE" help:"Those that make an administrator."`
}

// provider returns nil if none is asked for.
func (f oidcFlags) provider() (*sso.Provider, error) {
	grants := len(f.Viewer) + len(f.Operator) + len(f.Administrator)
	back, err := url.Parse(f.RedirectURL)
	switch {
	case f.Issuer == "" && f.ClientID == "" && f.RedirectURL == "" && grants == 0:
		return nil, nil
	case f.Issuer == "" || f.ClientID == "":
		return nil, errors.New("single sign-on needs both --oidc-issuer and --oidc-client-id")
	case err != nil || back.Host == "" || back.Path != web.OIDCCallback:
		return nil, fmt.Errorf("give --oidc-redirect-url as the console's address followed by %[1]s, such as https://sluice.example.com%[1]s", web.OIDCCallback)
	case grants == 0:
		return nil, errors.New("single sign-on would let nobody in; give --oidc-viewer, --oidc-operator or --oidc-administrator")
	}
	provider, err := sso.New(sso.Settings{
		Issuer: f.Issuer, ClientID: f.ClientID, ClientSecret: strings.TrimSpace(os.Getenv(oidcSecretVariable)),
		RedirectURL: f.RedirectURL, Scopes: f.Scopes, RoleClaim: f.RoleClaim,
		Grants: map[repository.Role][]string{repository.Viewer: f.Viewer, repository.Operator: f.Operator, repository.Administrator: f.Administrator},
	})
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer: %w", err)
	}
	return provider, nil
}
