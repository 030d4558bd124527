//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserErasesAPerson(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := servePeople(t)
	b := attach(t, p)
	b.useAdminToken()
	b.open("/audit")
	b.picture("audit-heading")
	b.press("Erasures")
	b.see("h1", "Erasures")
	b.do(chromedp.SetValue(chromedp.CSS("[name=field]"), "email"))
	b.fill("[name=value]", "Ann@example.com\r")
	b.see("#confirm", `would remove 1 message(?s:.*)would be incomplete`)
	b.picture("erasure-confirm")
	b.do(chromedp.Click(chromedp.CSS("[name=waiting]")), chromedp.Click(chromedp.CSS("button.destroys")))
	b.see("#summary", "The erasure is done. It removed 2 messages.")
	b.picture("erasure")
	p.await(counts{Processed: 1})
	b.open("/erasures")
	b.see("#erasures", `Erasure 1\s+done`)
	b.picture("erasures")
}
