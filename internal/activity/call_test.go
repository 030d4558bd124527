package activity_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/internal/activity"
)

func TestACallTimesOnlyItsOwnWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lane activity.Tracker
		began := time.Now()
		call := activity.Begin(activity.With(t.Context(), &lane), "erp", "7", 10*time.Second)
		defer call.End()
		derived, cancel := context.WithCancel(call)
		defer cancel()

		time.Sleep(time.Second)
		done := activity.MarkWaiting(derived, "memory")
		if got, want := lane.State(), (activity.State{Message: "7", Device: "erp", WaitingFor: "memory"}); got != want {
			t.Errorf("the lane is %+v, want %+v", got, want)
		}
		time.Sleep(time.Hour)
		activity.Charge(derived, 2*time.Second)
		done()

		<-derived.Done()
		if took, want := time.Since(began), time.Hour+8*time.Second; took != want {
			t.Errorf("the call ended after %v, want %v", took, want)
		}
		if !errors.Is(call.Err(), context.DeadlineExceeded) || !errors.Is(derived.Err(), context.DeadlineExceeded) {
			t.Errorf("the call ended with %v, and its child with %v", call.Err(), derived.Err())
		}
	})
}

func TestAWaitingCallEndsWithItsParent(t *testing.T) {
	parent, cancel := context.WithCancel(t.Context())
	call := activity.Begin(parent, "erp", "7", time.Hour)
	defer call.End()
	defer activity.MarkWaiting(call, "memory")()
	cancel()
	<-call.Done()
	if !errors.Is(call.Err(), context.Canceled) {
		t.Errorf("the call ended with %v", call.Err())
	}
}
