package config_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/redact"
)

func TestAQueueWithoutAlertsWatchesItsDevices(t *testing.T) {
	for settings, want := range map[string]config.Effective{
		"":                                {Value: "[{when: unhealthy_device, for: 5m, clear_after: 1m}]", Default: true},
		", alerts: []":                    {},
		", alerts: [{when: open_errors}]": {Value: "[{when: open_errors, for: 0s, clear_after: 1m}]"},
	} {
		channel, findings := bareLoader().Parse("c.yaml", []byte("name: c\ndevices: [{name: q, type: queue"+settings+"}]"))
		if findings != nil {
			t.Fatal(findings)
		}
		all := channel.Devices[0].Queue.Effective()
		got := all[slices.IndexFunc(all, func(s config.Effective) bool { return s.Key == "alerts" })]
		if got.Value != want.Value || got.Default != want.Default {
			t.Errorf("with %q the alerts are %+v, want %+v", settings, got, want)
		}
	}
}

func TestEffectiveListsLeaveOutWhatIsUnset(t *testing.T) {
	q := config.DefaultQueue()
	q.Notify = []config.Destination{{Email: "ops@example.com"}, {Slack: "https://chat.example/hush"}}
	q.Alerts = []config.Alert{{When: config.OpenErrors, For: time.Minute, ClearAfter: time.Minute}}
	got := map[string]string{}
	for _, setting := range q.Effective() {
		got[setting.Key] = setting.Value
	}
	for key, want := range map[string]string{
		"notify": "[{email: ops@example.com}, {slack: " + redact.Mask + "}]",
		"alerts": "[{when: open_errors, for: 1m, clear_after: 1m}]",
	} {
		if got[key] != want {
			t.Errorf("%s is %s, want %s", key, got[key], want)
		}
	}
}
