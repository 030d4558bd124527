package builtin_test

import (
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestEveryKindDescribesItself(t *testing.T) {
	taken := map[string]bool{config.QueueType: true, config.BranchType: true}
	for _, kind := range builtin.Kinds() {
		devicetest.CheckKind(t, kind)
		if _, ok := kind.NewConfig().(devices.Describer); !ok {
			t.Errorf("%s has no description for the console", kind.Type)
		}
		if taken[kind.Type] {
			t.Errorf("the type %s is used twice", kind.Type)
		}
		taken[kind.Type] = true
	}
}
