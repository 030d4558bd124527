package stage_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
)

func TestAFailureIsRetriedWithBackoffUntilItsAttemptsAreUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := destination("out", returning(failure))
		out.Retry = &config.Retry{Attempts: 3, Initial: time.Minute, Max: time.Hour}
		s := build(out)
		attempt := run(t, s, "m")
		for _, nominal := range []time.Duration{time.Minute, 2 * time.Minute} {
			wantStopped(t, attempt, record.Queued, "out")
			if wait := time.Until(attempt.DueAt); wait < nominal/2 || wait > nominal*3/2 {
				t.Errorf("the wait is %v, want about %v", wait, nominal)
			}
			runAgain(t, s, attempt)
		}
		wantStopped(t, attempt, record.Errored, "out")
		if attempt.Failures != 3 || lastStep(attempt).GaveUp {
			t.Errorf("got %d failures and the step %+v", attempt.Failures, lastStep(attempt))
		}
	})
}

func TestAPermanentFailureIsNotRetried(t *testing.T) {
	out := destination("out", returning(devices.Fail(devices.Permanent(errors.New("invalid")))))
	out.Retry = &config.Retry{Attempts: 3, Initial: time.Minute, Max: time.Hour}
	wantStopped(t, run(t, build(out), "m"), record.Errored, "out")
}

func TestAnOutageUsesNoAttemptsAndEndsAtGiveUpAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := destination("out", returning(outage))
		out.Retry = &config.Retry{Attempts: 1, GiveUpAfter: time.Minute}
		s := build(out)
		began := time.Now()
		attempt := run(t, s, "m")
		for attempt.State == record.Queued && time.Since(began) < time.Hour {
			<-time.After(time.Until(attempt.DueAt))
			runAgain(t, s, attempt)
		}
		wantStopped(t, attempt, record.Errored, "out")
		if took := time.Since(began); took != time.Minute || attempt.Failures != 0 {
			t.Errorf("gave up after %v and %d failures, want a minute and none", took, attempt.Failures)
		}
		if step := lastStep(attempt); !step.GaveUp || !step.Has(devices.Failed) {
			t.Errorf("the last step is %+v", step)
		}
	})
}

func TestASuspectIsErroredOnlyAfterAnotherMessagePasses(t *testing.T) {
	s := build(destination("out", returningFor("bad", serverError)))
	suspect := run(t, s, "bad")
	runAgain(t, s, suspect)
	wantStopped(t, suspect, record.Queued, "out")
	run(t, s, "good")
	runAgain(t, s, suspect)
	wantStopped(t, suspect, record.Errored, "out")
}

func TestATimeOutEndsTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := processor("slow", &fake{process: func(ctx context.Context, _ *devices.Message) devices.Result {
			<-ctx.Done()
			return devices.Fail(ctx.Err())
		}})
		slow.Timeout = 5 * time.Second
		attempt := run(t, build(slow), "m")
		wantStopped(t, attempt, record.Errored, "slow")
		wantReason(t, attempt, "timed out after 5s")
		if took := lastStep(attempt).Took; took != slow.Timeout.Microseconds() {
			t.Errorf("the step took %d microseconds", took)
		}
	})
}

func TestAnInterruptedCallLeavesTheMessageQueued(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out := doing(func(*devices.Message) devices.Result {
		interrupt()
		return failure
	})
	s := build(destination("out", out))
	for _, body := range []string{"during the call", "before the call"} {
		attempt := newAttempt(body)
		s.Run(ctx, attempt)
		wantStopped(t, attempt, record.Queued, "out")
		if attempt.Failures != 0 {
			t.Errorf("interrupted %s: %d failures are counted", body, attempt.Failures)
		}
	}
	wantCalls(t, out, "during the call")
}

func TestAMisbehavingDeviceErrorsTheMessage(t *testing.T) {
	for reason, d := range map[string]*fake{
		"the device panicked: oops": doing(func(m *devices.Message) devices.Result {
			m.SetBody(nil)
			panic("oops")
		}),
		"gave no result":      returning(devices.Result{}),
		"until the year 1":    returning(devices.Delay(time.Time{})),
		"made a body of 4097": appending(strings.Repeat("x", int(maxBody)), devices.Pass()),
		"made metadata above": doing(func(m *devices.Message) devices.Result {
			m.SetMeta("escaped", devices.Text(strings.Repeat("\x01", int(maxBody)/4)))
			return devices.Pass()
		}),
		"logged as an error": doing(func(m *devices.Message) devices.Result {
			m.Log(slog.LevelError, "logged as an error")
			return devices.Pass()
		}),
	} {
		t.Run(reason, func(t *testing.T) {
			attempt := run(t, build(processor("d", d)), "m")
			wantStopped(t, attempt, record.Errored, "d")
			wantReason(t, attempt, reason)
			wantBody(t, attempt, "m")
		})
	}
}

func TestCheckSize(t *testing.T) {
	s := build()
	if err := s.CheckSize(devices.NewMessage(make([]byte, maxBody))); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	err := s.CheckSize(devices.NewMessage(make([]byte, maxBody+1)))
	if !errors.Is(err, devices.ErrTooLarge) || !devices.IsPermanent(err) {
		t.Errorf("above the limit: %v", err)
	}
}
