package replay_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/enginetest"
)

func TestReplayFollowsRenames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rename := func(keepsOldNames bool) string {
		file := orders
		for _, name := range []string{"stamp", "store", "paid", "erp", "lines"} {
			old := ""
			if keepsOldNames {
				old = " renamed_from: " + name + ","
			}
			file = strings.Replace(file, "{name: "+name+",", "{name: new-"+name+","+old, 1)
		}
		if keepsOldNames {
			file += "renamed_from: orders\n"
		}
		return strings.Replace(file, "name: orders", "name: sales", 1)
	}
	if r := w.report(t, rename(true)); r.Messages != 16 || r.Same != 16 {
		t.Errorf("before the rename is loaded: %+v", r)
	}
	enginetest.Start(t, enginetest.Setup{
		URL: w.url, Channels: []string{w.text(rename(true)), w.text(other)}, Kinds: w.kinds, Env: map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	if r := w.report(t, rename(false)); r.Messages != 16 || r.Same != 16 {
		t.Errorf("once renamed_from is deleted: %+v", r)
	}
}
