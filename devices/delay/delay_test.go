package delay_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/delay"
	"github.com/sluice-engine/sluice/devices/devicetest"
)

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, delay.Kind(), "for: 1h\nwhen: .id > 5")
	devicetest.CheckProcessor(t, delay.Kind(), "until: .")
}

func TestWaits(t *testing.T) {
	// The fake clock starts at 2000-01-01T00:00:00Z, which is second 946684800.
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			settings, body string
			wait           time.Duration
		}{
			{"for: 2d", "", 48 * time.Hour},
			{"for: 0", "", 0},
			{"for: 1s\nwhen: .late", `{"late":true}`, time.Second},
			{"until: .missing\nwhen: .late", `{"late":false}`, 0},
			{"until: .", "2000-01-01T02:00:00.25+01:00", time.Hour + 250*time.Millisecond},
			{"until: .", "2000-01-01t00:01:00z", time.Minute},
			{"until: .", "946684801.5", 1500 * time.Millisecond},
			{"until: .", "946684800", 0},
			{"until: .", "1999-12-31T23:59:59Z", 0},
			{"until: .missing // 0", "{}", 0},
		} {
			p, m := devicetest.Open(t, delay.Kind(), c.settings), devices.NewMessage([]byte(c.body))
			want := devices.Pass()
			if c.wait > 0 {
				want = devices.Delay(time.Now().Add(c.wait))
			}
			if got := p.Process(t.Context(), m); got.Outcome != want.Outcome || !got.Until.Equal(want.Until) {
				t.Errorf("%q on %s: got %+v, want %+v", c.settings, c.body, got, want)
			}
			m.Woken = true
			if got := p.Process(t.Context(), m); got != devices.Pass() {
				t.Errorf("%q on %s, woken: got %+v", c.settings, c.body, got)
			}
		}
	})
}

func TestBadValuesFailPermanently(t *testing.T) {
	for _, c := range []struct{ settings, body, want string }{
		{"until: .", "tomorrow", `"tomorrow" is not a time`},
		{"until: .", "2030-01-31T09:00:00", `"2030-01-31T09:00:00" is not a time`},
		{"until: .", "[1]", "[1] is not a time"},
		{"until: .", "1893456000000", "1893456000000 is out of range"},
		{"until: .", "1e999", "out of range"},
		{"until: .", strings.Repeat("é", 1000), `é…" is not a time`},
		{"until: .missing", "{}", "null or nothing"},
		{"for: 1s\nwhen: .", "1", "when: a condition"},
	} {
		got := devicetest.Open(t, delay.Kind(), c.settings).Process(t.Context(), devices.NewMessage([]byte(c.body)))
		if got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, c.want) {
			t.Errorf("%q on %.30s: got %+v, want %q", c.settings, c.body, got, c.want)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, delay.Kind(), "when: .late", "set for or until")
	devicetest.Refuse(t, delay.Kind(), "for: 1s\nuntil: .at", "keep one")
	devicetest.Refuse(t, delay.Kind(), "for: -1s", "negative")
}
