package stage_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

func TestIntake(t *testing.T) {
	for name, c := range map[string]struct {
		ahead    link
		skip     bool
		fault    string
		state    record.State
		labelled bool
	}{
		"a pass":            {ahead: processor("d", passing()), labelled: true},
		"a filter":          {ahead: processor("d", returning(devices.Filter("no"))), state: record.Filtered, labelled: true},
		"a failure":         {ahead: processor("d", returning(failure)), state: record.Errored, labelled: true},
		"a delay":           {ahead: processor("d", returning(devices.Delay(time.Now()))), state: record.Errored, labelled: true},
		"an outage":         {ahead: processor("d", returning(outage)), state: record.Queued},
		"a split":           {ahead: device("d", devices.RoleExpander, wordSplitter{}), state: record.Processed},
		"a skipped device":  {ahead: processor("d", returning(failure)), skip: true, labelled: true},
		"a fault in labels": {ahead: processor("d", passing()), fault: "order_by: bad", state: record.Errored, labelled: true},
	} {
		after := passing()
		s := buildAll(c.ahead, queue("q"), processor("after", after))[0]
		attempt := newAttempt("m")
		labels, err := s.Intake(t.Context(), attempt, !c.skip, func(context.Context, *devices.Message) (stage.Labels, error) {
			return stage.Labels{DedupKey: "key", ErrorText: c.fault}, nil
		})
		if err != nil || attempt.State != c.state || (labels.DedupKey != "") != c.labelled {
			t.Errorf("%s: the state is %q, with the labels %+v and the error %v", name, attempt.State, labels, err)
		}
		wantCalls(t, after)
	}
}

func TestIntakeWaitsForRetriesAndDoesNotRepeatEarlierDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := passing()
		failing := returning(failure)
		second := processor("second", failing)
		second.Retry = &config.Retry{Attempts: 3, Initial: time.Minute, Max: time.Minute}
		s := buildAll(processor("first", first), second, queue("q"))[0]
		began := time.Now()
		attempt := newAttempt("m")
		_, err := s.Intake(t.Context(), attempt, true, func(context.Context, *devices.Message) (stage.Labels, error) {
			return stage.Labels{}, nil
		})
		if err != nil || time.Since(began) < time.Minute {
			t.Errorf("returned %v after %v", err, time.Since(began))
		}
		wantStopped(t, attempt, record.Errored, "second")
		wantCalls(t, first, "m")
		wantCalls(t, failing, "m", "m", "m")
	})
}

func TestLabelsOfSetsTheKeyFieldsAndDedupKey(t *testing.T) {
	long := strings.Repeat("x", 1000)
	settings := &config.Queue{
		OrderBy: constant{text: long},
		Dedup:   &config.Dedup{Key: constant{text: "order 7"}},
		Fields:  map[string]devices.Expression{"region": constant{text: "north"}, "missing": constant{}},
	}
	m := devices.NewMessage(nil)
	labels, err := stage.LabelsOf(t.Context(), settings, m)
	if err != nil || m.Key != record.IndexText(long) {
		t.Errorf("got the key %q and the error %v", m.Key, err)
	}
	if labels.DedupKey != "order 7" || !maps.Equal(labels.Fields, map[string]string{"region": "north"}) {
		t.Errorf("the labels are %+v", labels)
	}
}

func TestAnExpressionThatFailsInLabelsOf(t *testing.T) {
	bad := constant{err: devices.Permanent(errors.New("bad"))}
	field := func(x constant) config.Queue { return config.Queue{Fields: map[string]devices.Expression{"f": x}} }
	for name, c := range map[string]struct {
		settings  config.Queue
		faultIn   string
		wantError bool
	}{
		"order_by":             {settings: config.Queue{OrderBy: bad}, faultIn: "order_by"},
		"dedup":                {settings: config.Queue{Dedup: &config.Dedup{Key: bad}}, faultIn: "dedup.key"},
		"a field":              {settings: field(bad)},
		"a field over a limit": {settings: field(constant{err: devices.Permanent(query.ErrLimit)}), faultIn: "fields.f"},
		"a fault of the node":  {settings: config.Queue{OrderBy: constant{err: errors.New("busy")}}, wantError: true},
	} {
		m := devices.NewMessage(nil)
		m.Key = "from the source"
		labels, err := stage.LabelsOf(t.Context(), &c.settings, m)
		faultIn, _, _ := strings.Cut(labels.ErrorText, ":")
		if faultIn != c.faultIn || (err != nil) != c.wantError || m.Key != "from the source" {
			t.Errorf("%s: got the fault %q, the error %v and the key %q", name, labels.ErrorText, err, m.Key)
		}
	}
}
