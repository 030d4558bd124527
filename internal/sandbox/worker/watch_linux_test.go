package worker

import (
	"os/exec"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func TestTheParentKillsAWorkerOnlyAboveItsLimit(t *testing.T) {
	for limit, wantKilled := range map[devices.Size]bool{1: true, 100 * devices.MB: false} {
		duration := "0.1"
		if wantKilled {
			duration = "60"
		}
		p := &process{command: exec.Command("sleep", duration)}
		if err := p.command.Start(); err != nil {
			t.Fatal(err)
		}
		watch := watchMemory(p, limit)
		err := p.command.Wait()
		exceeded := watch.stop()
		if exceeded != wantKilled || (err != nil) != wantKilled {
			t.Errorf("with a limit of %d bytes the process ended with %v, and exceeded is %t", limit, err, exceeded)
		}
	}
}
