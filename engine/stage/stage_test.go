package stage_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

func TestBuildMakesOneStageForEachQueue(t *testing.T) {
	holding := queue("second")
	holding.Queue.OnError = config.OnErrorHold
	stages := buildAll(
		device("in", devices.RoleSource, nil), processor("check", passing()),
		queue("first"), processor("map", passing()),
		holding, destination("out", passing()),
	)
	var got []string
	for _, s := range stages {
		got = append(got, fmt.Sprintf("%s: %d devices, %d ahead, next %q, holds %t", s.Queue, len(s.Devices), s.PreQueueCount, s.Next, s.HoldsOnError))
	}
	want := []string{`first: 2 devices, 1 ahead, next "second", holds false`, `second: 1 devices, 0 ahead, next "", holds true`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADevicesOutcomeDecidesTheStateAndWhetherItsChangesAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		result       devices.Result
		state        record.State
		device, body string
		steps        int
	}{
		"pass":   {result: devices.Pass(), state: record.Processed, body: "m123", steps: 3},
		"filter": {result: devices.Filter("unwanted"), state: record.Filtered, device: "two", body: "m1", steps: 2},
		"fail":   {result: failure, state: record.Errored, device: "two", body: "m1", steps: 2},
		"cancel": {result: outage, state: record.Queued, device: "two", body: "m1", steps: 2},
		"delay":  {result: devices.Delay(time.Now().Add(time.Hour)), state: record.Delayed, device: "two", body: "m12", steps: 2},
	} {
		t.Run(name, func(t *testing.T) {
			attempt := run(t, build(
				processor("one", appending("1", devices.Pass())),
				processor("two", appending("2", c.result)),
				processor("three", appending("3", devices.Pass())),
			), "m")
			wantStopped(t, attempt, c.state, c.device)
			wantBody(t, attempt, c.body)
			if len(attempt.Steps) != c.steps {
				t.Fatalf("there are %d steps, want %d", len(attempt.Steps), c.steps)
			}
			if first := attempt.Steps[0]; !first.Rewrote || first.Node != "node" || first.Version != "v1" {
				t.Errorf("the first step is %+v", first)
			}
			if second := attempt.Steps[1]; second.Kind != record.Call || !second.Has(c.result.Outcome) || second.Reason != c.result.Reason {
				t.Errorf("the second step is %+v", second)
			}
		})
	}
}

func TestAFailedDevicesMetadataIsUndone(t *testing.T) {
	attempt := newAttempt("m")
	attempt.Message.SetMeta("name", devices.Text("old"))
	build(processor("d", doing(func(m *devices.Message) devices.Result {
		m.SetMeta("name", devices.Text("new"))
		return failure
	}))).Run(t.Context(), attempt)
	if got := attempt.Message.Meta["name"].Data; got != "old" {
		t.Errorf("the metadata has %q", got)
	}
}

func TestADelayedMessageReturnsToItsDeviceAsWoken(t *testing.T) {
	until := time.Now().Add(time.Hour)
	before := passing()
	s := build(processor("before", before), processor("wait", doing(func(m *devices.Message) devices.Result {
		if m.Woken {
			return devices.Pass()
		}
		return devices.Delay(until)
	})))
	attempt := run(t, s, "m")
	if !attempt.DueAt.Equal(until) || lastStep(attempt).Until != record.At(until) {
		t.Errorf("the message is due at %v, want %v", attempt.DueAt, until)
	}
	runAgain(t, s, attempt)
	wantStopped(t, attempt, record.Processed, "")
	wantCalls(t, before, "m")
	if attempt.Message.Woken {
		t.Error("the message is still marked as woken after its device")
	}
}

func TestResumePoints(t *testing.T) {
	for point, want := range map[string]string{record.FromFirstDevice: "m012", "": "m12", "q": "m12", "two": "m2", "next": "m"} {
		s := buildAll(
			processor("ahead", appending("0", devices.Pass())), queue("q"),
			processor("one", appending("1", devices.Pass())), processor("two", appending("2", devices.Pass())), queue("next"),
		)[0]
		attempt := newAttempt("m")
		attempt.Device = point
		s.Run(t.Context(), attempt)
		if got := string(attempt.Message.Body()); got != want || len(attempt.Successors) != 1 {
			t.Errorf("from %q: got %q with %d successors, want %q with 1", point, got, len(attempt.Successors), want)
		}
	}
}

func TestAMessageAtARemovedDeviceIsErrored(t *testing.T) {
	other := passing()
	attempt := newAttempt("m")
	attempt.Device = "removed"
	build(processor("other", other)).Run(t.Context(), attempt)
	wantStopped(t, attempt, record.Errored, "removed")
	wantCalls(t, other)
	if kind := lastStep(attempt).Kind; kind != record.Decision {
		t.Errorf("the step's kind is %q", kind)
	}
}

func TestAnUnlabelledMessageStopsAtItsQueue(t *testing.T) {
	after := passing()
	s := buildAll(processor("ahead", appending("0", devices.Pass())), queue("q"), processor("after", after))[0]
	for name, runOne := range map[string]func(*stage.Attempt){
		"alone":      func(a *stage.Attempt) { s.Run(t.Context(), a) },
		"in a batch": func(a *stage.Attempt) { s.RunBatch(t.Context(), []*stage.Attempt{a}, false, never) },
	} {
		attempt := newAttempt("m")
		attempt.Device = record.FromFirstDevice
		attempt.Unlabelled = true
		runOne(attempt)
		wantStopped(t, attempt, record.Queued, "")
		wantBody(t, attempt, "m0")
		if !attempt.AtQueue || !attempt.EndedByEngine {
			t.Errorf("%s: got %+v", name, attempt)
		}
	}
	wantCalls(t, after)
}

func TestTheIdempotencyKeyChangesOnlyWithTheDeviceOrARequeue(t *testing.T) {
	var keys []string
	recordKey := func(result devices.Result) *fake {
		return doing(func(m *devices.Message) devices.Result {
			keys = append(keys, m.IdempotencyKey)
			return result
		})
	}
	s := build(destination("one", recordKey(devices.Pass())), destination("two", recordKey(outage)))
	attempt := run(t, s, "m")
	runAgain(t, s, attempt)
	attempt.Requeues++
	runAgain(t, s, attempt)
	if len(keys) != 4 || keys[0] == keys[1] || keys[1] != keys[2] || keys[2] == keys[3] {
		t.Fatalf("the keys are %q, want only the second and third to be equal", keys)
	}
	// Partners remember keys across upgrades. This is the first half of the SHA-256 of "m/one/0".
	if want := "cdd3f906675ac287dd925880e467004e"; keys[0] != want {
		t.Errorf("the first key is %s, want %s", keys[0], want)
	}
}
