package replay_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestReplayFollowsRenames(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts two nodes")
	}
	t.Parallel()
	f := newFixture(t)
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
	if r := f.report(t, rename(true)); r.Messages != 16 || r.Same != 16 {
		t.Errorf("before the rename is loaded: %+v", r)
	}
	enginetest.Start(t, enginetest.Setup{
		URL: f.url, Channels: []string{f.text(rename(true)), f.text(other)}, Kinds: f.kinds, Env: map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	if r := f.report(t, rename(false)); r.Messages != 16 || r.Same != 16 {
		t.Errorf("once renamed_from is deleted: %+v", r)
	}
}
