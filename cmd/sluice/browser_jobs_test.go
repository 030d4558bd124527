//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserRequeuesAndShelvesErrors(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queue = "/channels/orders/queues/store"
	b := newBrowser(t)
	b.open("/jobs")
	b.picture("jobs-empty")
	b.open("/channels/refunds/queues/store/errors")
	b.picture("errors-empty")

	// The partner refuses every nineteenth order once, and the last two cannot be shaped.
	b.open(queue + "/send")
	evaluate(b, chromedp.Evaluate[bool](`{
		const form = document.getElementById("send");
		for (let n = 0; n < 10; n++) {
			const body = new FormData(form);
			body.set("token", "order-" + n);
			body.set("body", JSON.stringify({order_id: 19 * (5000 + n) + 9, status: "paid", items: n < 8 ? [] : null}));
			fetch(form.action, {method: "POST", body, redirect: "manual", keepalive: true});
		}
		true }`))
	b.open(queue + "/errors")
	b.see("#groups", `(?s)\n([89]|\d\d)\s+erp .*422 Unprocessable Entity.*order # is above.*shape jq`)
	b.press("erp")
	b.press("Filter")
	b.see("#filter", "One cause")
	b.press("One cause")
	b.see(`main:not(:has([name=cause])) #results`, "errored")
	b.open(queue + "/errors")
	b.press("Try one")
	b.see("#job", `Tried message \d+: it was processed`)
	b.picture("errors")

	b.press("Requeue the rest…")
	b.see("h1", `Requeue \d+ messages\?`)
	b.picture("confirm")
	b.fill("[name=per_second]", "0.01\r")
	b.see("#job", "1 message requeued so far")
	b.picture("job")
	b.press("Cancel the job")
	b.see("#job", "Cancelled by")

	b.open(queue + "?state=errored")
	b.do(chromedp.Click(chromedp.CSS(`[name=id][form=bulk]`)))
	b.see("#bulk", "The selected messages")
	b.picture("bulk")
	b.press("Shelve…")
	b.fill("#confirm [name=note]", "<b>a test order</b>\r")
	b.see("#job", `1 message shelved`)
	b.open("/jobs")
	b.see("#jobs", `(?s)Shelve 1 message.*<b>a test order</b>.*cancelled`)
	b.picture("jobs")
}
