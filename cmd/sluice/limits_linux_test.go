package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

// limitsChannel does with each message what its first character asks for.
const limitsChannel = `name: orders
devices:
- {name: store, type: queue, concurrency: 2}
- name: script
  type: script
  source: if (msg.text[0] == "{") msg.body; while (msg.text == "script");
- name: jq
  type: filter
  keep: 'if $body[:1] == "<" then xpath("count(/a)") == 1 elif $body == "jq" then last(repeat(1)) elif $body[:1] == "[" then length == 1 else true end'
`

// paddedTo returns the channel with a comment that brings it to a size.
func paddedTo(size int) string {
	return limitsChannel + strings.Repeat("#", size-len(limitsChannel))
}

// wantPeakBelow allows for the race detector's shadow memory.
func (p *process) wantPeakBelow(megabytes float64) {
	p.t.Helper()
	if proctest.RaceEnabled() {
		megabytes *= 4
	}
	if peak := p.peakMB(); peak > megabytes {
		p.t.Errorf("the server's memory reached %.0f MB, want at most %.0f", peak, megabytes)
	}
}

func TestLimitsOfNestingAndTime(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := serve(t, limitsChannel, "--database-url", pgtest.URL(t), "--max-jq-time", "2s")
	nested := func(open, shut string, depth int) string {
		return strings.Repeat(open, depth) + "1" + strings.Repeat(shut, depth)
	}
	type want struct{ body, device, reason string }
	cases := []want{{"jq", "jq", "longer than its limit of 2s"}, {"script", "script", "longer than its limit of 2s"}}
	for _, c := range [][3]string{{"[", "]", "jq"}, {"<a>", "</a>", "jq"}, {`{"a":`, "}", "script"}} {
		const tooDeep = "nested deeper than the limit of 1000"
		cases = append(cases,
			want{body: nested(c[0], c[1], 1000)},
			want{body: nested(c[0], c[1], 1001), device: c[2], reason: tooDeep},
			want{body: nested(c[0], c[1], 500_000), device: c[2], reason: tooDeep})
	}
	ids := make([]string, len(cases))
	for i, c := range cases {
		var stored struct{ ID string }
		p.call(http.MethodPost, store+"/messages", c.body, &stored)
		ids[i] = stored.ID
	}
	p.await(counts{Processed: 3, Errored: 8})
	for i, c := range cases {
		var got struct{ State, Device, Reason string }
		p.call(http.MethodGet, "/api/v1/messages/"+ids[i], "", &got)
		wrongState := (got.State == "processed") != (c.reason == "")
		wrongError := c.reason != "" && (got.Device != c.device || !strings.Contains(got.Reason, c.reason))
		if wrongState || wrongError {
			t.Errorf("%d bytes of %.10q: got %+v, want %q at %q", len(c.body), c.body, got, c.reason, c.device)
		}
	}
	p.wantPeakBelow(150)
}

func TestLimitsOfSize(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	over := start(t, nil, "validate", writeChannel(t, paddedTo(1<<20+1)))
	over.wantExit(1)
	if !strings.Contains(over.stdout.String(), "1MB") {
		t.Errorf("a channel file past the limit gives %s", over.stdout)
	}
	p := serve(t, paddedTo(1<<20), "--database-url", pgtest.URL(t))
	p.call(http.MethodPost, store+"/pause", "", nil)
	var answer struct {
		Detail     string
		Messages   []struct{}
		NextCursor string `json:"next_cursor"`
	}
	p.call(http.MethodPost, store+"/import", strings.Repeat(`{"body":"a"}`+"\n", 1001), nil)
	p.call(http.MethodGet, store+"/messages?limit=1000", "", &answer)
	if len(answer.Messages) != 1000 || answer.NextCursor == "" {
		t.Errorf("the largest page has %d messages and the cursor %q", len(answer.Messages), answer.NextCursor)
	}
	if status := p.call(http.MethodGet, store+"/messages?limit=1001", "", &answer); status != http.StatusBadRequest || !strings.Contains(answer.Detail, "1000 messages") {
		t.Errorf("a page past the limit gives %d %s", status, answer.Detail)
	}
	body := strings.Repeat("x", 64<<20+1)
	if status := p.call(http.MethodPost, store+"/messages", body, &answer); status != http.StatusRequestEntityTooLarge || !strings.Contains(answer.Detail, "64MB") {
		t.Errorf("a body past the limit gives %d %s", status, answer.Detail)
	}
	p.wantPeakBelow(100)
	if status := p.call(http.MethodPost, store+"/messages", body[1:], nil); status != http.StatusCreated {
		t.Errorf("a body at the limit gives %d", status)
	}
	p.await(counts{Queued: 1002})
	p.wantPeakBelow(300)
}
