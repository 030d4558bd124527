package queue

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheThrottleKeepsTheGapAndStoresATimeOnlyOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gap = 100 * time.Millisecond
		var th throttle
		var saved []time.Time
		save := func(until time.Time) error {
			saved = append(saved, until)
			return nil
		}
		for range 20 {
			reserved, _ := th.reserve(time.Now(), gap)
			if !reserved {
				t.Fatal("the reservation failed after the gap")
			}
			if err := th.start(gap, save); err != nil {
				t.Fatal(err)
			}
			if last := saved[len(saved)-1]; time.Now().After(last) {
				t.Fatalf("a message started after the stored time %v", last)
			}
			reserved, again := th.reserve(time.Now(), gap)
			if reserved || time.Until(again) != gap {
				t.Fatalf("directly after a start, reserve returned %t and a wait of %v", reserved, time.Until(again))
			}
			<-time.After(gap)
		}
		if len(saved) != 2 {
			t.Errorf("there were %d writes in two seconds, want 2", len(saved))
		}
	})
}

func TestOnlyOneLaneCanReserveTheNextStart(t *testing.T) {
	var th throttle
	now := time.Unix(100, 0)
	first, _ := th.reserve(now, time.Second)
	second, _ := th.reserve(now, time.Second)
	th.cancelReservation()
	third, _ := th.reserve(now, time.Second)
	if !first || second || !third {
		t.Errorf("the reservations returned %t, %t and %t, want true, false and true", first, second, third)
	}
}

func TestANewOwnerCountsItsFirstGapFromTheStoredTime(t *testing.T) {
	var th throttle
	stored := time.Unix(100, 0)
	th.inherit(stored)
	reserved, again := th.reserve(stored, time.Minute)
	if reserved || !again.Equal(stored.Add(time.Minute)) {
		t.Errorf("reserve returned %t and %v", reserved, again)
	}
}

func TestAFailedWriteIsNotAStart(t *testing.T) {
	var th throttle
	down := errors.New("the database is down")
	for range 2 {
		reserved, _ := th.reserve(time.Now(), time.Hour)
		err := th.start(time.Hour, func(time.Time) error { return down })
		if !reserved || !errors.Is(err, down) {
			t.Fatalf("reserve returned %t, and start %v", reserved, err)
		}
	}
}
