//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserFindsWhoSawAMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, bareChannel), "--database-url", pgtest.URL(t)).awaitURL()
	for range 12 {
		p.call("POST", store+"/messages", "{}", nil)
	}
	p.get(store+"/export?id=1&id=3&id=4&id=7", token)
	for range 2 {
		p.call("POST", store+"/pause", `{"reason":"maintenance"}`, nil)
	}
	b := attach(t, p)
	b.open("/sign-in")
	b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("details")?.setAttribute("open", "")`))
	b.fill("[name=token]", token+"\r")
	b.see("#me", "admin")
	b.open("/channels/orders/queues/store")
	b.open("/messages/3")
	b.press("Who saw or changed it")
	b.see("#audit tbody", `view a message(?s:.*)list messages(?s:.*)exported \(4\): 1, 3 to 4, 7(?s:.*)created \(12\): 1 to 12`)
	b.fill("[name=since]", "lately\r")
	b.see("#audit [role=alert]", "lately")
	b.picture("audit-mistake")
	b.press("Clear")
	b.see("#audit tbody", "unchanged")
	b.picture("audit-messages")
}
