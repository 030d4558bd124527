package config_test

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/redact"
)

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
