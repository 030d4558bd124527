//go:build browser

package main

import "testing"

func TestBrowserFindsEvents(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	b.open("/channels/orders")
	b.press("Pause the source…")
	b.fill("#pause-source [name=reason]", "<b>too many orders</b>\r")
	b.see("#latest-events", `(?s)The source was paused.*<b>too many orders</b>`)
	b.picture("channel-events")
	b.press("Events")
	b.see("#events", "The node has started")
	b.picture("events")
	b.fill("#events [name=q]", "nothing like it\r")
	b.see("#events", "No event matches")
}
