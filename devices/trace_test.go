package devices_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

const (
	someTrace  = "5ce0e9a56015fec5aadfa328ae398115"
	someParent = "00-" + someTrace + "-ab54a98ceb1f0ad2-00"
)

func TestAMessageJoinsOnlyAValidTrace(t *testing.T) {
	t.Parallel()
	long := "a=" + strings.Repeat("x", 510)
	for given, want := range map[devices.TraceContext]devices.TraceContext{
		{someParent, "a=1, ,b=2"}:            {someParent, "a=1,b=2"},
		{" " + someParent + "\t", ""}:        {someParent, ""},
		{"07" + someParent[2:] + "-new", ""}: {someParent, ""},
		{someParent, long + ",b=2"}:          {someParent, long},
		{someParent, long + "x"}:             {someParent, ""},
		{someParent, "a=1\r\nHost: b"}:       {someParent, ""},
		{someParent, "bare"}:                 {someParent, ""},
		{"", "a=1"}:                          {},
		{someParent[:54], ""}:                {},
		{someParent + "-new", ""}:            {},
		{someParent + "," + someParent, ""}:  {},
		{"ff" + someParent[2:], ""}:          {},
		{strings.ToUpper(someParent), ""}:    {},

		{"00-" + strings.Repeat("0", 32) + someParent[35:], ""}: {},
		{someParent[:36] + strings.Repeat("0", 16) + "-01", ""}: {},
	} {
		m := devices.NewMessage(nil)
		m.JoinTrace(given)
		if joins := want.Parent != ""; m.Trace() != want || (m.TraceID == someTrace) != joins || (m.Meta != nil) != joins {
			t.Errorf("%q gives %q, the trace id %q and %v; want %q", given, m.Trace(), m.TraceID, m.Meta, want)
		}
	}
}

func TestAMessageWithoutATraceparentSendsItsOwnTrace(t *testing.T) {
	t.Parallel()
	m := devices.NewMessage(nil)
	m.TraceID = someTrace
	m.Meta = devices.Metadata{devices.TraceParent: devices.Text("junk"), devices.TraceState: devices.Text("a=1")}
	next := devices.NewMessage(nil)
	next.JoinTrace(m.Trace())
	if next.TraceID != someTrace || !strings.HasSuffix(m.Trace().Parent, "-01") || m.Trace().State != "" {
		t.Errorf("it sends %q", m.Trace())
	}
}
