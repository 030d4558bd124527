//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserFindsAndFixesAMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	b.fill("#search", "R-none\r")
	b.see("#miss", `No stored message matches`)
	b.see("#searched", `return_id`)
	b.picture("search-miss")

	b.open("/channels/returns/queues/parcels/send")
	b.picture("send")
	b.fill("#body", `{"return_id": "R-test", "account": "C-11", "items": [`+
		`{"sku": "BOX-M", "quantity": 2, "price_cents": 120, "condition": "unopened"}, {"sku": "TAPE-48", "quantity": "two", "price_cents": {}, "condition": "opened"}]}`)
	b.fill(`[name="name"]`, "origin")
	b.fill(`[name="value"]`, "a test")
	b.press("Send the message")
	b.see(".metadata", `origin\s+a test`)

	b.fill("#search", "R-test\r")
	failed := b.see("#where", `1 errored, 2 processed\. Message (\d+) failed at amount in refunds/store`)[1]
	b.see("#hops", `(?s)returns / parcels.*returns / items.*as it reached statement`)
	b.picture("trace")
	b.press("Open message " + failed)
	b.see("h1", "Message "+failed)
	b.picture("message")

	b.press("Edit a copy")
	b.see("#send", "Edit a copy of message "+failed)
	b.picture("send-copy")
	evaluate(b, chromedp.Evaluate[string](`{ const box = document.getElementById("body"); box.value = box.value.replace('"two"', "2").replace("{}", "290") }`))
	b.press("Send the copy")
	b.see("#original", "an edited copy of message "+failed)
	b.press("Changes")
	b.see("#changes", `\+ \.refund_cents: 580`)
	b.press("as it reached statement")
	b.picture("message-changes")
	b.press("Hex")
	b.see("#changes", `00000000  7b 22`)
	b.press("Follow it across queues")
	b.see("#where", "An edited copy was processed in refunds/store and delivered by statement")

	b.open("/search?q=C-11")
	b.see("#hits", `(?s)Timeline.*Timeline`)
	b.picture("search")
	b.open("/search?q=r-te")
	b.see("#prefixed", `(?s)Prefix matches.*R-test`)
	b.picture("search-prefix")
	b.open("/search?q=1")
	b.see("#numbered", "own message number")
	b.picture("search-number")
}
