package rehearsal_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// runWithin rehearses one message in a channel of the devices, with a limit on
// its jq and scripts. A device of the type own does what the test says.
func runWithin(t *testing.T, limit time.Duration, own enginetest.Script, list ...string) rehearsal.Result {
	t.Helper()
	loader := config.Loader{Kinds: append(builtin.Kinds(), own.Kind("own")), Limits: query.Limits{Time: limit}}
	text := "name: c\ndevices:\n"
	for i, device := range list {
		text += fmt.Sprintf("- {name: d%d, %s}\n", i, device)
	}
	file, findings := loader.Parse("c.yaml", []byte(text))
	if findings != nil {
		t.Fatal(findings)
	}
	c, err := rehearsal.Open(file, rehearsal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	return c.Run(t.Context(), rehearsal.Input{Message: devices.NewMessage([]byte(`{"id": 7}`))})
}

func TestJQAndScriptsShareOneLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the time limit of nine long channels")
	}
	t.Parallel()
	// Each takes far less than the limit, and 400 of them far more.
	const (
		filter = `type: filter, keep: 'last(range(10000)) > 0'`
		script = `type: script, source: 'for (let i = 0; i < 20000; i++);'`
	)
	for _, mode := range []string{"regular", "batch", "synchronous"} {
		for _, pair := range [][]string{{filter, filter}, {script, script}, {filter, script}} {
			got := runWithin(t, 100*time.Millisecond, nil, append([]string{"type: queue, mode: " + mode}, slices.Repeat(pair, 200)...)...)
			if got.State != record.Errored || !strings.Contains(got.Reason, "longer than its limit of 100ms, of which") {
				t.Errorf("%s, %.12q: the message is %s: %s", mode, pair, got.State, got.Reason)
			}
		}
	}
}

func TestTheErrorSaysWhatEarlierProgramsTook(t *testing.T) {
	t.Parallel()
	spend := func(_ context.Context, m *devices.Message) devices.Result {
		m.ProgramTime = 4990 * time.Millisecond
		return devices.Pass()
	}
	for _, endless := range []string{"type: filter, keep: 'last(repeat(true))'", "type: script, source: 'for (;;);'"} {
		got := runWithin(t, 5*time.Second, spend, "type: queue", "type: own", endless)
		if !strings.HasSuffix(got.Reason, "its limit of 5s, of which the message's earlier jq and scripts took 4s990ms") {
			t.Errorf("%s: got %q", endless, got.Reason)
		}
	}
}

func TestEachAttemptAndIntakeHasTheWholeLimit(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"regular", "batch"} {
		var found []time.Duration
		// It uses up the limit, and is delayed once, after the queue.
		spend := func(_ context.Context, m *devices.Message) devices.Result {
			found = append(found, m.ProgramTime)
			m.ProgramTime = time.Minute
			if m.Attempt == 1 {
				return devices.Delay(time.Now().Add(time.Hour))
			}
			return devices.Pass()
		}
		got := runWithin(t, time.Minute, spend, "type: timer, cron: '@every 1h'", "type: own",
			"type: queue, fields: {sum: .id + 1}, mode: "+mode, "type: own", "type: queue")
		if got.Fields["sum"] != "8" || len(got.Successors) != 1 {
			t.Fatalf("%s: got %+v", mode, got)
		}
		found = append(found, got.Successors[0].Message.ProgramTime)
		if !slices.Equal(found, make([]time.Duration, 4)) {
			t.Errorf("%s: the three attempts and the successor began with %v spent", mode, found)
		}
	}
}

func TestTimeInOtherDevicesIsNotCounted(t *testing.T) {
	t.Parallel()
	var spent []time.Duration
	wait := func(ctx context.Context, m *devices.Message) devices.Result {
		spent = append(spent, m.ProgramTime)
		<-ctx.Done()
		return devices.Pass()
	}
	runWithin(t, time.Minute, wait, "type: queue", "type: filter, keep: 'last(range(20000)) > 1'", "type: own, timeout: 5ms",
		"type: own, timeout: 5ms")
	if len(spent) != 2 || spent[0] == 0 || spent[1] != spent[0] {
		t.Errorf("before and after a wait, the message had spent %v", spent)
	}
}
