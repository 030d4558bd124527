package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/config"
)

func TestOnlyOneChannelCanUseAnOldName(t *testing.T) {
	for other, want := range map[string]string{
		"name: orders":                     `is still named "orders"`,
		"name: shop\nrenamed_from: orders": `was also renamed from "orders"`,
		"name: shop":                       "",
	} {
		dir := t.TempDir()
		for file, head := range map[string]string{"a.yaml": other, "b.yaml": "name: sales\nrenamed_from: orders"} {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(head+"\ndevices: [{name: q, type: queue}]\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, findings := config.Loader{}.Load(dir)
		got := findings.String()
		if (want == "") != (findings == nil) || want != "" && (!strings.Contains(got, want) || !strings.Contains(got, "b.yaml:2:1")) {
			t.Errorf("beside %q the findings are %q, want %q", other, got, want)
		}
	}
}
