//go:build browser

package main

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserTellsWhetherAllIsWell(t *testing.T) {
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
	b.press("Week")
	b.see(".periods [aria-current]", "Week")
	b.picture("charts-week")

	b.press("Diagnosis")
	b.see("#vitals", `about [\d.]+ [KM]B`)
	b.see("#tables", "pending")
	b.picture("diagnosis")
}
