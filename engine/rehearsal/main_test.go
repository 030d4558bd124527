package rehearsal_test

import (
	"os"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// open prepares a channel of the built-in kinds and the extra ones.
func open(t *testing.T, text string, env map[string]string, extra ...devices.Kind) *rehearsal.Channel {
	t.Helper()
	loader := config.Loader{Kinds: append(builtin.Kinds(), extra...), Env: func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}}
	file, findings := loader.Parse("c.yaml", []byte(text))
	if findings != nil {
		t.Fatal(findings)
	}
	c, err := rehearsal.Open(file, rehearsal.Options{MaxBody: devices.MB})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}
