//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserFromTheFirstAdministratorToAViewer(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := start(t, []string{"SLUICE_ADMIN_TOKEN="},
		"serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, bareChannel), "--database-url", pgtest.URL(t)).awaitURL()
	b := attach(t, p)
	b.openPrintedLink()
	b.picture("setup")
	b.fill("[name=name]", "root@example.com")
	b.fill("[name=password]", "the first password")
	b.fill("[name=again]", "the first password\r")
	b.see("#me", "root@example.com")

	b.open("/users")
	b.press("Add a user")
	b.fill("#add-user [name=name]", "support")
	b.picture("users-add")
	b.fill("#add-user [name=password]", "the second password\r")
	b.see("#users", `support\s+viewer`)
	b.picture("users")
	b.press("support")
	b.see("#tokens", "There are none")
	b.picture("user-empty")
	b.press("Make a token")
	b.fill("#new-token [name=name]", "<b>reports</b>\r")
	b.see("#made", `<b>reports</b>(?s:.*)sluice_\w+`)
	b.picture("user")
	b.press("Revoke")
	b.press("Revoke the token")
	b.see("#tokens", "There are none")

	b.open("/audit?user=nobody")
	b.picture("audit-empty")
	b.press("Clear")
	b.see("#audit tbody", `revoke a token(?s:.*)make a token(?s:.*)add a user(?s:.*)sign in`)
	b.do(chromedp.Click(chromedp.CSS("#me")))
	b.picture("audit")
	b.press("Sign out")
	b.see("h1", "Sign in")
	b.picture("sign-in")
	b.fill("[name=name]", "Support")
	b.fill("[name=password]", "the second password\r")
	b.see("#me", "support")
	b.open("/users")
	b.see("main", "needs the role administrator")
}
