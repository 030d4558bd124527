//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserShowsHealthAndCharts(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	b.see("#charts .legend", `received\s+[\d.]*[1-9]`)
	b.picture("overview")

	b.press("Flow")
	b.see(".maps", `returns, re\w+, re\w+[^a-z]+`)
	b.see(".maps", `[1-9][\d.]*/s`)
	b.picture("flow")

	b.open("/channels/orders/queues/store")
	b.press("Charts")
	b.see("#charts .legend", `processed\s+\d`)
	spot := evaluate(b, chromedp.Evaluate[[]float64](`{
		const box = document.querySelector(".spots rect").getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2] }`))
	b.do(chromedp.MouseEvent("mouseMoved", spot[0], spot[1]))
	if !evaluate(b, chromedp.Evaluate[bool](`[...document.querySelectorAll(".spots text")].some((text) => text.getBBox().width > 0)`)) {
		t.Error("hovering over a sample shows no values")
	}
	b.picture("charts")
	b.press("1 week")
	b.see(".periods [aria-current]", "week")
	b.picture("charts-week")

	b.press("Diagnosis")
	b.see("#vitals", `about [\d.]+ [KM]B`)
	b.see("#tables", "pending")
	b.picture("diagnosis")

	b.press("Charts")
	b.press("Daily totals")
	b.see("#by-day", `so far\s+(received\s+)?[1-9]`)
	b.picture("totals")
	b.press("All queues")
	b.see("#by-queue", "orders / store")
	b.picture("totals-all")
}

func TestBrowserShowsAnIdleCycle(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := attach(t, serve(t, `
name: orders
devices:
- {name: first, type: queue}
- {name: skip, type: branch, routes: [{when: .skip, to: orders/third}], otherwise: continue}
- {name: second, type: queue}
- {name: third, type: queue}
- {name: again, type: branch, routes: [{when: .again, to: orders/first}, {when: .stay, to: orders/third}]}
`, "--database-url", pgtest.URL(t)))
	b.useAdminToken()
	b.open("/")
	b.see("main", `(?s)Nothing needs attention.*No message was settled.*orders`)
	b.picture("overview-idle")
	b.press("Flow")
	b.see(".maps", "orders/third")
	b.picture("flow-cycle")
}

// useAdminToken has the tab send the administrator's token, in place of signing in.
func (b *browser) useAdminToken() {
	headers := network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": "Bearer " + token}}
	if _, err := chromedp.Call(b.tab, network.SetExtraHTTPHeaders, headers); err != nil {
		b.t.Fatal(err)
	}
}
