package builtin_test

import (
	"flag"
	"io/fs"
	"os"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/reference"
)

var update = flag.Bool("update", false, "rewrite the generated tables in docs")

func TestTheManualHasEverySettingAsItIs(t *testing.T) {
	docs, err := os.OpenRoot("../../docs")
	if err != nil {
		t.Fatal(err)
	}
	defer docs.Close()
	names, _ := fs.Glob(docs.FS(), "*.md") // the pattern is valid
	pages := map[string]string{}
	for _, name := range names {
		text, err := docs.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = string(text)
	}
	filled, err := reference.Fill(pages, builtin.Kinds())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range filled {
		if text == pages[name] {
			continue
		} else if !*update {
			t.Errorf("docs/%s is stale; run go test ./devices/builtin -update", name)
		} else if err := docs.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Error(err)
		}
	}
}
