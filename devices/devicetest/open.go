// Package devicetest has the checks that every device must pass, and helpers
// for a device's own tests. Settings are given as YAML, as in a channel file
// but without name and type.
package devicetest

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// Config returns the kind's config struct for valid settings.
func Config(t testing.TB, kind devices.Kind, settings string) any {
	t.Helper()
	decoded, findings := config.Loader{}.Decode(kind, settings)
	if len(findings) > 0 {
		t.Fatalf("the settings of %s were refused: %v", kind.Type, findings)
	}
	return decoded
}

// Refuse checks that the settings are refused with a finding that contains
// want. It returns the findings as text.
func Refuse(t testing.TB, kind devices.Kind, settings, want string) string {
	t.Helper()
	_, findings := config.Loader{}.Decode(kind, settings)
	text := fmt.Sprint(findings)
	if len(findings) == 0 || !strings.Contains(text, want) {
		t.Errorf("%s with %q: got the findings %s, want one with %q", kind.Type, settings, text, want)
	}
	return text
}

// Env returns an environment for a device under test. It logs to the test's
// output, and keeps receipts and state in memory.
func Env(t testing.TB) devices.Env {
	return devices.Env{
		Channel:   "test",
		ChannelID: "test",
		Device:    "device",
		MaxBody:   64 * devices.MB,
		Remember:  24 * time.Hour,
		Log:       slog.New(slog.NewTextHandler(t.Output(), nil)),
		Health:    func(error) {},
		Receipts:  &receipts{kept: map[[2]string]devices.Receipt{}},
		State:     new(state),
		Paused:    func() bool { return false },
		Redact:    func(text string) string { return text },
	}
}

// Open returns a processor of the kind, which is closed when the test ends.
func Open(t testing.TB, kind devices.Kind, settings string) devices.Processor {
	t.Helper()
	return open[devices.Processor](t, kind, settings, "a processor")
}

func open[D any](t testing.TB, kind devices.Kind, settings, role string) D {
	t.Helper()
	device, err := kind.Open(Config(t, kind, settings), Env(t))
	if err != nil {
		t.Fatalf("open %s: %v", kind.Type, err)
	}
	t.Cleanup(func() {
		if err := closeDevice(device); err != nil {
			t.Errorf("close %s: %v", kind.Type, err)
		}
	})
	opened, ok := device.(D)
	if !ok {
		t.Fatalf("%s is not %s", kind.Type, role)
	}
	return opened
}

func closeDevice(device any) error {
	if closer, ok := device.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
