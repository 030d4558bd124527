package filter_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/filter"
)

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, filter.Kind(), "keep: .id > 5\nreason: id is {{ .id }}")
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		settings string
		want     devices.Result
		warnings int
	}{
		{"keep: .n == 1", devices.Pass(), 0},
		{"keep: .n == 2", devices.Filter("does not meet .n == 2"), 0},
		{"keep: .n == 2\nreason: n is {{ .n }}", devices.Filter("n is 1"), 0},
		{"keep: .n == 2\nreason: it is {{ .missing }}", devices.Filter("does not meet .n == 2"), 1},
		{"keep: .n == 2\nreason: wrong\nas: errored", devices.Result{Outcome: devices.Failed, Reason: "wrong", Permanent: true}, 0},
	} {
		m := devices.NewMessage([]byte(`{"n":1}`))
		got := devicetest.Open(t, filter.Kind(), c.settings).Process(t.Context(), m)
		if lines := m.TakeNotes().Lines; got != c.want || len(lines) != c.warnings {
			t.Errorf("%q: got %+v with the lines %v, want %+v", c.settings, got, lines, c.want)
		}
	}
}

func TestConditionMustBeABoolean(t *testing.T) {
	got := devicetest.Open(t, filter.Kind(), "keep: .missing").Process(t.Context(), devices.NewMessage([]byte(`{}`)))
	if got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, "true or false") {
		t.Errorf("got %+v", got)
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, filter.Kind(), "reason: none", "keep")
	devicetest.Refuse(t, filter.Kind(), "keep: .ok\nas: dropped", "errored")
}
