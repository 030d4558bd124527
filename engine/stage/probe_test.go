package stage_test

import (
	"errors"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

func TestTheResultOfAProbe(t *testing.T) {
	for name, c := range map[string]struct {
		result devices.Result
		want   stage.ProbeResult
		device string
	}{
		"a pass":             {result: devices.Pass(), want: stage.ProbePassed, device: "after"},
		"a doubtful failure": {result: serverError, want: stage.ProbeFailed, device: "out"},
		"a refusal":          {result: failure, want: stage.ProbeFailed, device: "out"},
		"an outage":          {result: outage, want: stage.ProbeBlocked, device: "out"},
		"no answer":          {result: noAnswer, want: stage.ProbeUnanswered, device: "out"},
	} {
		t.Run(name, func(t *testing.T) {
			after := passing()
			s := build(destination("out", returning(c.result)), destination("after", after))
			attempt := newAttempt("m")
			if got := s.RunProbe(t.Context(), attempt, "out", false); got != c.want {
				t.Errorf("got the result %d, want %d", got, c.want)
			}
			wantStopped(t, attempt, record.Queued, c.device)
			wantCalls(t, after)
		})
	}
}

func TestAFailedProbeIsSetBackToItsFirstLookupAfterItsLastSend(t *testing.T) {
	found := devices.Result{Outcome: devices.Passed, ReadOnly: true}
	s := build(
		destination("lookup1", appending("1", found)), destination("send", appending("2", devices.Pass())),
		destination("lookup2", appending("3", found)), destination("lookup3", appending("4", found)),
		destination("out", returning(serverError)),
	)
	attempt := newAttempt("m")
	if got := s.RunProbe(t.Context(), attempt, "out", false); got != stage.ProbeFailed {
		t.Errorf("got the result %d", got)
	}
	wantStopped(t, attempt, record.Queued, "lookup2")
	wantBody(t, attempt, "m12")
	if lastStep(attempt).Kind != record.SetBack || attempt.Doubt == nil {
		t.Errorf("the last step is %+v, and the doubt is %v", lastStep(attempt), attempt.Doubt)
	}
}

func TestAProbeThatStopsBeforeItsDevice(t *testing.T) {
	notFound := devices.Result{Outcome: devices.Filtered, ReadOnly: true}
	for name, c := range map[string]struct {
		result devices.Result
		want   stage.ProbeResult
		state  record.State
	}{
		"filtered":             {result: devices.Filter("no"), want: stage.ProbeEnded, state: record.Filtered},
		"filtered by a lookup": {result: notFound, want: stage.ProbeSetBack, state: record.Queued},
		"an outage":            {result: outage, want: stage.ProbeBlocked, state: record.Queued},
		"a doubtful failure":   {result: serverError, want: stage.ProbeStoppedEarlier, state: record.Queued},
	} {
		t.Run(name, func(t *testing.T) {
			s := build(destination("earlier", returning(c.result)), destination("out", passing()))
			attempt := newAttempt("m")
			if got := s.RunProbe(t.Context(), attempt, "out", false); got != c.want {
				t.Errorf("got the result %d, want %d", got, c.want)
			}
			wantStopped(t, attempt, c.state, "earlier")
		})
	}
}

func TestAProbeMayUseItsAttemptsAtOnce(t *testing.T) {
	out := returning(devices.Fail(devices.Transient(devices.Doubtful(errors.New("500")))))
	build(destination("out", out)).RunProbe(t.Context(), newAttempt("m"), "out", true)
	wantCalls(t, out, "m", "m", "m")
}

func TestAMessageThatHasPassedADeviceCannotProbeIt(t *testing.T) {
	s := build(destination("one", passing()), destination("two", passing()), destination("three", passing()))
	for point, want := range map[string]bool{"": true, "two": true, "three": false, "removed": false} {
		if got := s.CanProbe(&stage.Attempt{Device: point}, "two"); got != want {
			t.Errorf("from %q: got %t", point, got)
		}
	}
}

func TestAnOvertakenMessageIsErroredWithoutBeingSent(t *testing.T) {
	lookup := passing()
	out := passing()
	attempt := newAttempt("m")
	build(destination("lookup", lookup), destination("out", out)).RunOvertaken(t.Context(), attempt, "out", "500", "overtaken")
	wantStopped(t, attempt, record.Errored, "out")
	wantCalls(t, lookup, "m")
	wantCalls(t, out)
	if step := lastStep(attempt); step.Kind != record.Overtaken || step.Reason != "500" {
		t.Errorf("the last step is %+v", step)
	}
}
