package sqs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestTraceAttributesAreAddedOnlyWithinTheLimits(t *testing.T) {
	t.Parallel()
	trace := devices.TraceContext{Parent: "00-5ce0e9a56015fec5aadfa328ae398115-ab54a98ceb1f0ad2-01", State: "a=1"}
	several := func(n int) (settings string) {
		for i := range n {
			settings += fmt.Sprintf("u%d: '1', ", i)
		}
		return "attributes: {" + settings + "}"
	}
	s := sqstest.StartLocal(t)
	for _, c := range []struct {
		settings           string
		size, limit, users int
		want               devices.TraceContext
	}{
		{several(8), 1, 1024, 8, trace},
		{several(9), 1, 1024, 9, devices.TraceContext{Parent: trace.Parent}},
		{several(10), 1, 1024, 10, devices.TraceContext{}},
		{"forward_meta: [traceparent]", 1, 1024, 0, trace},
		{`attributes: {traceparent: '"mine"'}`, 1, 1024, 0, devices.TraceContext{Parent: "mine"}},
		{`attributes: {traceparent: "null"}`, 1, 1024, 0, devices.TraceContext{}},
		{`attributes: {tracestate: '"b=2"'}`, 1, 1024, 0, devices.TraceContext{Parent: trace.Parent, State: "b=2"}},
		{"", 1024, 1024, 0, devices.TraceContext{}},
		{"", maxMessageBytes, maxMessageBytes, 0, devices.TraceContext{}},
	} {
		_, url := s.Queue(t, false, map[string]string{"MaximumMessageSize": fmt.Sprint(c.limit)})
		m := text(strings.Repeat("x", c.size))
		m.JoinTrace(trace)
		process(t, openSender(t, "queue: %s\nendpoint: %s\n%s", url, s.URL, c.settings), m, devices.Passed)

		sent := peek(t, s, url)
		back := toMessage(sent[0], false)
		users := slices.DeleteFunc(slices.Collect(maps.Keys(sent[0].MessageAttributes)), func(name string) bool { return name[0] != 'u' })
		if got := devices.TraceInMeta(back.Meta); got != c.want || len(sent) != 1 || len(users) != c.users {
			t.Errorf("%q with %d bytes sends %d messages, with %v and %q; want %q", c.settings, c.size, len(sent), users, got, c.want)
		}
		if (back.TraceID == m.TraceID) != (c.want.Parent == trace.Parent) {
			t.Errorf("%q comes back with the trace id %q", c.settings, back.TraceID)
		}
	}
}

func TestAnXRayHeaderIsReceivedAndSentOn(t *testing.T) {
	t.Parallel()
	const header = "Root=1-67891233-abcdef012345678912345678;Parent=463ac35c9f6413ad;Sampled=1"
	s := sqstest.Start(t, sqstest.DropsTraceHeader, sqstest.DropsBatchTraceHeader)
	_, url := s.Queue(t, false, nil)
	device, messages := openSender(t, "queue: %s", url), keyless("alone", "in a batch", "malformed")
	for i, value := range []string{header, header, "Root=1"} {
		messages[i].SetMeta("AWSTraceHeader", devices.Text(value))
	}
	process(t, device, messages[0], devices.Passed)
	processAll(t, device, messages[1:], "pass pass")
	got := map[string]string{}
	for _, in := range peek(t, s, url) {
		got[*in.Body] = toMessage(in, false).Meta["AWSTraceHeader"].Data
		if len(in.MessageAttributes) != 0 {
			t.Errorf("%s has the attributes %v", *in.Body, in.MessageAttributes)
		}
	}
	if want := map[string]string{"alone": header, "in a batch": header, "malformed": ""}; !maps.Equal(got, want) {
		t.Errorf("received %q", got)
	}
}
