// Package recipes_test runs the recipes, and holds the manual's page to their files.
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

func TestThePageShowsEveryFileAsItIs(t *testing.T) {
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob("*.yaml") // the pattern is valid
	if blocks := strings.Count(string(page), "```yaml\n"); blocks != len(files) {
		t.Errorf("the page has %d blocks for %d files", blocks, len(files))
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(page), "```yaml\n# "+file+"\n"+string(text)+"```") {
			t.Errorf("docs/recipes.md does not show %s as it is", file)
		}
	}
}
