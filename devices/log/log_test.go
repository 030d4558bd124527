package log_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/log"
)

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, log.Kind(), "message: saw {{ .id }}")
}

func TestWhereTheLineGoes(t *testing.T) {
	for _, c := range []struct {
		settings string
		level    slog.Level
		server   string
	}{
		{"", slog.LevelInfo, ""},
		{"level: debug", slog.LevelDebug, ""},
		{"level: error", slog.LevelError, ""},
		{"level: warn\nserver: true", slog.LevelWarn, `level=WARN msg="order 7" message_id=42`},
	} {
		var server strings.Builder
		env := devicetest.Env(t)
		env.Log = slog.New(slog.NewTextHandler(&server, nil))
		device, err := log.Kind().Open(devicetest.Config(t, log.Kind(), "message: order {{ .id }}\n"+c.settings), env)
		if err != nil {
			t.Fatal(err)
		}
		m := devices.NewMessage([]byte(`{"id":7}`))
		m.ID = "42"
		got := device.(devices.Processor).Process(t.Context(), m)
		if lines := m.TakeNotes().Lines; got != devices.Pass() || !slices.Equal(lines, []devices.Line{{Level: c.level, Text: "order 7"}}) {
			t.Errorf("%q: got %+v and the lines %v", c.settings, got, lines)
		}
		if !strings.Contains(server.String(), c.server) || c.server == "" && server.Len() > 0 {
			t.Errorf("%q: the server's log has %q, want %q", c.settings, &server, c.server)
		}
	}
}

func TestMissingValueFails(t *testing.T) {
	got := devicetest.Open(t, log.Kind(), "message: order {{ .id }}").Process(t.Context(), devices.NewMessage([]byte(`{}`)))
	if got.Outcome != devices.Failed || !got.Permanent {
		t.Errorf("got %+v", got)
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, log.Kind(), "level: info", "message")
	devicetest.Refuse(t, log.Kind(), "message: a\nlevel: loud", "warn")
}
