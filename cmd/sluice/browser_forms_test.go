//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

func TestBrowserFormsKeepWhatWasTyped(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	typed := func(selector, want string) {
		t.Helper()
		if got := evaluate(b, chromedp.Evaluate[string](`document.querySelector("`+selector+`").value`)); got != want {
			t.Errorf("%s has the value %q, want %q", selector, got, want)
		}
	}
	b.open("/users")
	b.press("Add a user")
	b.fill("#add-user [name=name]", "ann\r")
	b.see("#users", "ann")
	b.press("Add a user")
	b.fill("#add-user [name=name]", "Ann\r")
	b.see("#add-user:popover-open #problem", "ann")
	typed("#add-user [name=name]", "Ann")
	b.picture("form-error")

	// A double click makes one token, and it is shown.
	b.open("/users/ann")
	b.press("Make a token")
	b.fill("#new-token [name=name]", "reports")
	evaluate(b, chromedp.Evaluate[bool](`{ const button = document.querySelector("#new-token .primary"); button.click(); button.click(); true }`))
	b.see("#made", `sluice_\w+`)
	b.press("Disable")
	b.picture("user-disable")
	b.press("Disable the user")
	b.see("main", "Enable")

	b.press("Make a token")
	b.fill("#new-token [name=name]", "exports")
	if _, err := chromedp.Call(b.tab, network.ClearBrowserCookies, struct{}{}); err != nil {
		t.Fatal(err)
	}
	b.press("Make the token")
	b.see("#new-token .form-error", "Your session has ended, so nothing was done")
	typed("#new-token [name=name]", "exports")
	b.picture("form-signed-out")
}
