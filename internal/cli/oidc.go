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
	"github.com/sluice-engine/sluice/web/proxy"
)

const oidcSecretVariable = "SLUICE_OIDC_CLIENT_SECRET"

type oidcFlags struct {
	Issuer        string   `placeholder:"URL" help:"An OpenID Connect provider to sign in with."`
	ClientID      string   `placeholder:"ID" help:"Sluice's client id at the provider. Its secret, if any, is read from SLUICE_OIDC_CLIENT_SECRET."`
	RedirectURL   string   `placeholder:"URL" help:"The console's address as browsers see it, followed by /sign-in/oidc/callback (the address of each request)."`
	Scopes        []string `default:"profile,email" help:"The scopes to request in addition to openid (${default})."`
	RoleClaim     []string `default:"groups" placeholder:"NAME" help:"The claims that decide the role, such as roles, realm_access.roles or a verified email (${default}). The highest matching role counts, and a user with none is refused."`
	Viewer        []string `sep:"none" placeholder:"VALUE,..." help:"The values of those claims that give the role viewer. A distinguished name such as CN=Support,DC=example,DC=com is one value."`
	Operator      []string `sep:"none" placeholder:"VALUE,..." help:"The values that give the role operator."`
	Administrator []string `sep:"none" placeholder:"VALUE,..." help:"The values that give the role administrator."`
}

// provider returns nil if single sign-on is not configured.
func (f oidcFlags) provider(base proxy.BasePath) (*sso.Provider, error) {
	viewers := splitRoleValues(f.Viewer)
	operators := splitRoleValues(f.Operator)
	administrators := splitRoleValues(f.Administrator)
	roleValues := len(viewers) + len(operators) + len(administrators)
	callback := string(base) + web.OIDCCallback
	back, err := url.Parse(f.RedirectURL)
	switch {
	case f.Issuer == "" && f.ClientID == "" && f.RedirectURL == "" && roleValues == 0:
		return nil, nil
	case f.Issuer == "" || f.ClientID == "":
		return nil, errors.New("single sign-on needs both --oidc-issuer and --oidc-client-id")
	case f.RedirectURL != "" && (err != nil || back.Host == "" || back.Path != callback):
		return nil, fmt.Errorf("give --oidc-redirect-url as the console's address followed by %[1]s, such as https://sluice.example.com%[1]s",
			callback)
	case len(f.RoleClaim) == 0:
		return nil, errors.New("--oidc-role-claim is empty; name a claim, such as groups")
	case roleValues == 0:
		return nil, errors.New("single sign-on would let nobody in; give --oidc-viewer, --oidc-operator or --oidc-administrator")
	}
	provider, err := sso.New(sso.Settings{
		Issuer: f.Issuer, ClientID: f.ClientID, ClientSecret: strings.TrimSpace(os.Getenv(oidcSecretVariable)),
		RedirectURL: f.RedirectURL, Scopes: f.Scopes, RoleClaims: f.RoleClaim,
		RoleValues: map[account.Role][]string{account.Viewer: viewers, account.Operator: operators, account.Administrator: administrators},
	})
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer: %w", err)
	}
	return provider, nil
}

func splitRoleValues(lists []string) (values []string) {
	for _, list := range lists {
		values = append(values, sso.SplitValues(list)...)
	}
	return values
}
