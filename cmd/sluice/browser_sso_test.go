//go:build browser && peers

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

// startOIDCProvider runs oidc-provider. It serves once register has been called with the client's redirect URL.
func startOIDCProvider(t *testing.T) (issuer string, register func(redirect string)) {
	t.Helper()
	folder := os.Getenv("SLUICE_TEST_OIDC_JS")
	if folder == "" {
		t.Fatal("set SLUICE_TEST_OIDC_JS to the folder that has oidc-provider.mjs and its node_modules")
	}
	var stderr proctest.Output
	node := cmp.Or(os.Getenv("SLUICE_TEST_NODE"), "node")
	command := exec.CommandContext(t.Context(), node, filepath.Join(folder, "oidc-provider.mjs"))
	command.Stderr = &stderr
	stdin, _ := command.StdinPipe() // Start fails if a pipe is missing
	stdout, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Wait() // the end of the test has killed it
		if t.Failed() {
			t.Logf("oidc-provider wrote:\n%s", &stderr)
		}
	})
	lines := bufio.NewScanner(stdout)
	// awaitLine skips the library's notices.
	awaitLine := func(start string) string {
		t.Helper()
		for lines.Scan() {
			if strings.HasPrefix(lines.Text(), start) {
				return lines.Text()
			}
		}
		t.Fatal("oidc-provider has exited")
		return ""
	}
	return awaitLine("http://"), func(redirect string) {
		t.Helper()
		fmt.Fprintln(stdin, redirect)
		awaitLine("ready")
	}
}

// signOnAs answers the provider's page with the user's claims.
func (b *browser) signOnAs(claims string) {
	b.t.Helper()
	b.see("body:has([name=claims]) h1", "The provider")
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.forms[0].claims.value = %q; document.forms[0].submit()`, claims)))
}

func TestBrowserSignsInThroughOIDCProvider(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const group = "CN=Platform Team,OU=Groups,DC=example,DC=com"
	const sean = `{"sub": "1", "preferred_username": "Sean.O'Brien@example.com", "groups": ["Everyone", "` + group + `"]}`
	issuer, register := startOIDCProvider(t)
	b := attach(t, start(t, []string{"SLUICE_OIDC_CLIENT_SECRET=the-client-secret"},
		"serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, bareChannel), "--database-url", pgtest.URL(t),
		"--oidc-issuer", issuer, "--oidc-client-id", "sluice", "--oidc-scopes", "profile,email,groups",
		"--oidc-viewer", "support", "--oidc-administrator", group).awaitURL())
	register(b.url + "/sign-in/oidc/callback")
	signOut := func() {
		t.Helper()
		b.do(chromedp.Click(chromedp.CSS("#me")))
		b.press("Sign out")
		b.see("h1", "Sign in")
	}

	b.open("/sign-in")
	b.press("Use single sign-on")
	b.signOnAs("")
	b.see("[role=alert]", `access_denied.*the user has cancelled`)

	// A second tab starts to sign in before the first has finished.
	b.open("/channels/orders/queues/store")
	b.press("Use single sign-on")
	b.see("h1", "The provider")
	otherTab, closeTab := chromedp.NewContext(b.tab)
	defer closeTab()
	if err := chromedp.Do(otherTab); err != nil {
		t.Fatal(err)
	}
	other := &browser{process: b.process, url: b.url, tab: otherTab}
	other.open("/sign-in/oidc?next=/jobs")
	other.see("h1", "The provider")
	b.signOnAs(sean)
	b.see("h1", "store")
	other.signOnAs(sean)
	other.see("h1", "Jobs")
	closeTab()

	b.press("Pause…")
	b.fill("#pause [name=reason]", "stocktaking\r")
	b.see("main", `by sean\.o'brien@example\.com`)
	signOut()

	b.press("Use single sign-on")
	b.signOnAs(`{"sub": "2", "preferred_username": "José Doe", "groups": "support"}`)
	b.see("#me", "josé doe")
	signOut()
	b.press("Use single sign-on")
	b.signOnAs(`{"sub": "2", "preferred_username": "José Doe", "email": "jose@example.com"}`)
	b.see("[role=alert]", `the claim "groups" is missing\. These claims arrived: email, preferred_username, sub`)
	b.press("Use single sign-on")
	b.signOnAs(`{"sub": "3", "email": "kim@example.com", "groups": ["CN=Sales_and_Marketing_Europe_Readers,OU=Groups,DC=example,DC=com"]}`)
	b.see("[role=alert]", `the claim "groups" has only "CN=Sales`)
	b.picture("sign-in-no-role")

	b.press("Use single sign-on")
	b.signOnAs(sean)
	b.see("#me", "sean")
	b.open("/users")
	b.see("#users", `josé doe\s+suspended`)
	b.picture("users-suspended")
	b.press("josé doe")
	b.press("Disable…")
	b.press("Disable the user")
	b.see(".heading", `josé doe\s+disabled`)
}
