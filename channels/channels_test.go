package channels_test

import (
	"io/fs"
	"testing"

	"github.com/sluice-engine/sluice/channels"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestEveryExampleLoadsInAnEmptyEnvironment(t *testing.T) {
	loader := config.Loader{Kinds: builtin.Kinds(), Env: func(string) (string, bool) { return "", false }}
	loaded, findings := loader.LoadFS(channels.Files)
	files, _ := fs.Glob(channels.Files, "*.yaml")
	if len(findings) > 0 || len(loaded) != len(files) {
		t.Fatalf("%d of %d files loaded:\n%v", len(loaded), len(files), findings)
	}
}
