package config_test

import (
	"testing"
	"testing/fstest"

	"github.com/sluice-engine/sluice/engine/config"
)

func TestLoadChecksTheQueueNamedInNotify(t *testing.T) {
	channels, findings := config.Loader{}.LoadFS(fstest.MapFS{
		"a.yaml": {Data: []byte("name: a\ndevices:\n  - {name: store, type: queue, notify: [{queue: ops/stor}]}\n")},
		"b.yaml": named("ops"),
	})
	checkLoad(t, channels, findings, "b.yaml", `a.yaml:3:42: notify[0].queue: the channel "ops" has no queue "stor"; did you mean "store"?`)
}
