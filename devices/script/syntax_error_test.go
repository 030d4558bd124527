package script_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestAMistakeIsFoundAtItsLineOfTheFile(t *testing.T) {
	t.Parallel()
	const head = "name: c\ndevices:\n- {name: q, type: queue}\n- name: s\n  type: script\n  source: "
	loader := config.Loader{Kinds: []devices.Kind{script.Kind()}}
	for source, want := range map[string]string{
		"let b = * 2\n":           "6:11",
		"|\n    let b = * 2\n":    "7:13",
		"|\n    * 2\n    let a\n": "7:5",
		"|\n\n    let é = `${1}` // *\n\n    let b = é * * 2\n": "10:17",
		"|\n    let a\n    let a\n    let b\n":                  "8:9",
		"|\n    if (true) {\n      msg.id\n\n":                  "8:12",
		"|\n    let a\n    }); (function () {\n    let b\n":     "8:5",
		">\n    let a = 1;\n    let b = * 2\n":                  "8:13",
		"'let a = ''x'';\n    let b = * 2'\n":                   "7:13",
	} {
		for _, lineBreak := range []string{"\n", "\r\n"} {
			_, findings := loader.Parse("c.yaml", []byte(strings.ReplaceAll(head+source, "\n", lineBreak)))
			if len(findings) != 1 || !strings.HasPrefix(findings[0].String(), fmt.Sprintf("c.yaml:%s: source: ", want)) {
				t.Errorf("%q: got %v, want one finding at %s", source, findings, want)
			}
		}
	}
}
