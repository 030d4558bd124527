//go:build browser

package main

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserTriesJQAndSavesATest(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	b.open("/channels/orders/queues/store?state=processed")
	b.open("/messages/" + b.see(".row-link", `\d+`)[0])
	b.picture("message-tools")
	b.press("Try jq")
	b.see("#result", "Type an expression")
	b.fill("#jq", "{names: keys")
	b.see("#result", "ends too soon")
	b.picture("jq-error")

	// The answer to the first expression is delayed until the answer to the second is shown.
	evaluate(b, chromedp.Evaluate[bool](`{
		const fetchNow = fetch;
		window.fetch = async (address, options) => {
			window.fetch = fetchNow;
			const response = await fetchNow(address), text = await response.text();
			document.querySelector("title").append(" held");
			await new Promise((release) => window.release = release);
			setTimeout(() => document.querySelector("title").append(" released"));
			return { text: async () => text, url: response.url };
		}; true }`))
	b.fill("#jq", "}")
	b.see("title", "held")
	b.fill("#jq", ` + {newer: true}`)
	b.see("#result", `"newer": true`)
	evaluate(b, chromedp.Evaluate[bool](`release(), true`))
	b.see("title", "released")
	if text := b.text("#result"); !strings.Contains(text, "newer") {
		t.Errorf("a stale answer has replaced a newer one:\n%s", text)
	}
	b.picture("jq")

	b.press("Message ")
	b.press("Save as a test")
	b.see("#test-case", `(?s)order_id.*outcome: processed`)
	b.picture("test-case")
}
