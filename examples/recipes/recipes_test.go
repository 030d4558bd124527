// Package recipes_test runs the recipes, and checks that the manual shows their
// files exactly.
package recipes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestTheRecipesPassTheirTests(t *testing.T) {
	runner := cases.Runner{Loader: config.Loader{Kinds: builtin.Kinds()}}
	files, _ := filepath.Glob("*.test.yaml") // the pattern is valid
	if len(files) == 0 {
		t.Fatal("there are no recipes")
	}
	for _, file := range files {
		report := runner.Run(t.Context(), file)
		failed := len(report.Results) == 0
		for _, result := range report.Results {
			failed = failed || len(result.Failures) > 0
		}
		if failed {
			t.Error(report.String())
		}
	}
}

func TestThePageShowsOrLinksToEveryFile(t *testing.T) {
	data, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	files, _ := filepath.Glob("*.yaml") // the pattern is valid
	shown := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		switch {
		case strings.Contains(page, "```yaml\n# "+file+"\n"+string(text)+"```"):
			shown++
		case !strings.Contains(page, "(../examples/recipes/"+file+")"):
			t.Errorf("docs/recipes.md neither shows %s as it is, nor links to it", file)
		}
	}
	blocks := strings.Count(page, "```yaml\n")
	if shown == 0 || blocks != shown {
		t.Errorf("the page has %d YAML blocks, of which %d are the text of a tested file", blocks, shown)
	}
}
