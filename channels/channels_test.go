package channels_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/channels"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestEveryExampleLoadsInAnEmptyEnvironmentAndHasTests(t *testing.T) {
	loader := config.Loader{Kinds: builtin.Kinds(), Env: func(string) (string, bool) { return "", false }}
	loaded, findings := loader.LoadFS(channels.Files)
	files, _ := fs.Glob(channels.Files, "*.yaml")
	if len(findings) > 0 || 2*len(loaded) != len(files) {
		t.Fatalf("%d channels in %d files, of which half should be tests:\n%v", len(loaded), len(files), findings)
	}
	for _, channel := range loaded {
		if _, err := fs.Stat(channels.Files, strings.TrimSuffix(channel.File, ".yaml")+".test.yaml"); err != nil {
			t.Error(err)
		}
	}
}
