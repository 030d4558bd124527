//go:build browser

package main

import (
	"net"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserShowsHL7ByField(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	h := serveHospital(t)
	b := attach(t, h.process)
	b.open("/sign-in")
	b.press("Use the server")
	b.fill("[name=token]", token+"\r")
	b.see("main", "orders")

	b.open("/channels/orders")
	b.see("#connections", "No sender is connected")
	conn, err := net.Dial("tcp", h.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	b.see("#connections", conn.LocalAddr().String()+`(?s).*none yet`)
	b.picture("hl7-connections")

	b.open("/messages/1")
	b.see("#body-received", `(?s)PID Patient Identification.*PID-5 Patient Name\s+DOE\^Zebulon.*M\\xFCller`)
	b.see(".timeline", `(?s)AA Application Accept.*MSA\|AA\|Zebulon`)
	evaluate(b, chromedp.Evaluate[string](`navigator.clipboard.writeText = async (text) => { document.title = text }; ""`))
	b.press("PID-5.2")
	if copied := evaluate(b, chromedp.Evaluate[string](`document.title`)); copied != "PID-5.2" {
		t.Errorf("%q was copied", copied)
	}
	b.picture("hl7-message")
	b.press("Changes")
	b.see("#changes", "PID-5.1: DOE → ROE")
	b.picture("hl7-changes")

	b.open("/messages/2")
	b.press("Edit a copy")
	b.see("#send", "Edit a copy of message 2")
	evaluate(b, chromedp.Evaluate[string](`{ const box = document.getElementById("body"); box.value = box.value.replace("^Zebulon", "^Zebulon||1980\nNTE|1") }`))
	b.press("Send the copy")
	b.see("#original", "an edited copy of message 2")
	const want = "\rPID|1||22||DOE^Zebulon||1980\rNTE|1\rOBX|1|TX|||line 1\nline 2\r"
	if got := h.get("/api/v1/messages/4/body", token); len(got) < len(want) || got[len(got)-len(want):] != want {
		t.Errorf("the copy is %q", got)
	}
}
