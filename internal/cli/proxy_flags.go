package cli

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/sluice-engine/sluice/web/proxy"
)

type proxyFlags struct {
	BasePath       string   `group:"Behind a proxy" placeholder:"PATH" help:"A prefix for the API and the console, such as /sluice. The proxy must pass it on. /healthz and /readyz also answer without it."`
	TrustedProxies []string `group:"Behind a proxy" placeholder:"CIDR" help:"The networks or addresses of the proxies whose X-Forwarded-For, -Proto and -Host headers count (none)."`
}

func (f proxyFlags) parseProxyFlags() (base proxy.BasePath, trusted proxy.Trusted, err error) {
	base, err = proxy.ParseBasePath(f.BasePath)
	if err != nil {
		return "", nil, fmt.Errorf("--base-path: %w", err)
	}
	trusted, err = proxy.ParseTrusted(f.TrustedProxies)
	if err != nil {
		return "", nil, fmt.Errorf("--trusted-proxies: %w", err)
	}
	return base, trusted, nil
}

// consoleURLUnder returns the value of --console-url with the base path, which it may have already.
func consoleURLUnder(base proxy.BasePath, console string) (string, error) {
	if base == "" || console == "" {
		return console, nil
	}
	address, err := url.Parse(console)
	if err != nil {
		return "", fmt.Errorf("--console-url: %w", err)
	}
	path := strings.TrimRight(address.Path, "/")
	if path != "" && path != string(base) {
		return "", fmt.Errorf("--console-url has the path %s, but --base-path is %s; give the same path, or none", path, base)
	}
	address.Path = string(base)
	return address.String(), nil
}
