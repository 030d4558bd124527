//go:build browser

package main

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserWorksOffErrors(t *testing.T) {
	t.Parallel()
	const queue = "/channels/orders/queues/store"
	b := newBrowser(t)
	b.open("/jobs")
	b.picture("jobs-empty")
	b.open("/channels/refunds/queues/store/errors")
	b.picture("errors-empty")

	// The partner refuses every nineteenth order once.
	for n := range 8 {
		b.open(queue + "/send")
		b.fill("textarea", fmt.Sprintf(`{"order_id":%d,"status":"paid"}`, 19*(5000+n)+9))
		b.press("Send the message")
		b.see("h1", "Message")
	}
	b.open(queue + "/errors")
	b.see("#groups", `422 Unprocessable Entity.*order # is above`)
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
	b.see("#bulk", "The ticked messages")
	b.picture("bulk")
	b.press("Shelve…")
	b.fill("#confirm [name=note]", "<b>a test order</b>\r")
	b.see("#job", `1 message shelved`)
	b.open("/jobs")
	b.see("#jobs", `(?s)Shelve 1 message.*<b>a test order</b>.*cancelled`)
	b.picture("jobs")
}
