package cli

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/web/proxy"
)

func TestLinksInAlertsHaveTheBasePathOnce(t *testing.T) {
	for _, c := range []struct {
		base          proxy.BasePath
		console, want string
	}{
		{"/sluice", "", ""},
		{"/sluice", "https://example.com", "https://example.com/sluice"},
		{"/sluice", "https://example.com/", "https://example.com/sluice"},
		{"/sluice", "https://example.com/sluice/", "https://example.com/sluice"},
		{"", "https://example.com/other", "https://example.com/other"},
	} {
		if got, err := consoleURLUnder(c.base, c.console); got != c.want || err != nil {
			t.Errorf("%q under %q gives %q and %v, want %q", c.console, c.base, got, err, c.want)
		}
	}
	if got, err := consoleURLUnder("/sluice", "https://example.com/other"); err == nil {
		t.Errorf("another path gives %q", got)
	}
}

func TestWrongProxyFlagsAreRefusedByName(t *testing.T) {
	for _, flag := range []string{"--base-path=https://example.com/sluice", "--trusted-proxies=10.0.0.0/8,nginx"} {
		var out strings.Builder
		code := Run([]string{"serve", "--channels", t.TempDir() + "/none", flag}, nil, &out, &out)
		name, _, _ := strings.Cut(flag, "=")
		if code != 1 || !strings.Contains(out.String(), name+": ") {
			t.Errorf("%s ends with %d: %s", flag, code, &out)
		}
	}
}
