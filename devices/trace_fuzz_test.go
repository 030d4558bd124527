package devices_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func FuzzOnlyAWellFormedTraceIsPassedOn(f *testing.F) {
	const ids = "-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	f.Add("00"+ids, "a=1, b=2")
	f.Add(" 01"+ids+"-more", "a=1\r\nb: 2")
	f.Add("ff"+ids, strings.Repeat("a=1,", 200))
	wellFormed := regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}\n[ -~]{0,512}$`)
	sent := func(parent, state string) devices.TraceContext {
		m := devices.Message{Meta: devices.Metadata{devices.TraceParent: devices.Text(parent), devices.TraceState: devices.Text(state)}}
		return m.Trace()
	}
	f.Fuzz(func(t *testing.T, parent, state string) {
		c := sent(parent, state)
		if c != (devices.TraceContext{}) && !wellFormed.MatchString(c.Parent+"\n"+c.State) || sent(c.Parent, c.State) != c {
			t.Fatalf("%q is sent on, and by the next server %q", c, sent(c.Parent, c.State))
		}
	})
}
