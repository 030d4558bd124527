package queue

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

func isFirst(w *quotaWaiter) bool {
	select {
	case <-w.first:
		return true
	default:
		return false
	}
}

func TestWaitersAreServedByArrivalButTheFirstKeepsItsPosition(t *testing.T) {
	list := NewWaitList(nil, 1, record.Quota{Messages: 1})
	waiters := map[int64]*quotaWaiter{}
	for _, second := range []int64{50, 90, 10, 70, 30} {
		waiters[second] = list.join(time.Unix(second, 0))
	}
	if list.empty() || !list.hasEarlier(time.Unix(11, 0)) || list.hasEarlier(time.Unix(10, 0)) {
		t.Error("the list does not report that its earliest waiter arrived at 10")
	}
	list.leave(waiters[30])
	delete(waiters, 30)
	for _, want := range []int64{50, 10, 70, 90} {
		for second, w := range waiters {
			if isFirst(w) != (second == want) {
				t.Fatalf("want %d to be first, but for %d that is %t", want, second, isFirst(w))
			}
		}
		list.leave(waiters[want])
		delete(waiters, want)
	}
	if !list.empty() {
		t.Error("the list is not empty after all have left")
	}
}

func TestAWaiterThatGivesUpGetsErrFullAndLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := NewWaitList(nil, 1, record.Quota{Messages: 1})
		first := list.join(time.Now())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := list.wait(ctx, time.Now(), nil, func(int) error { return nil })
		list.leave(first)
		if !errors.Is(err, devices.ErrFull) || !list.empty() {
			t.Errorf("got the error %v, and empty is %t", err, list.empty())
		}
	})
}

func TestFitting(t *testing.T) {
	quota := record.Quota{Messages: 3, Bytes: 100}
	one := func(bytes int64) record.Backlog { return record.Backlog{Messages: 1, Bytes: bytes} }
	for name, c := range map[string]struct {
		waiting record.Backlog
		sizes   []record.Backlog
		want    int
	}{
		"exactly full":                     {waiting: one(50), sizes: []record.Backlog{one(25), one(25)}, want: 2},
		"too many messages":                {waiting: one(1), sizes: []record.Backlog{one(1), one(1), one(1)}, want: 2},
		"a small one after a large one":    {waiting: one(50), sizes: []record.Backlog{one(51), one(1)}, want: 0},
		"above the quota, in an empty one": {sizes: []record.Backlog{one(500), one(1)}, want: 1},
		"a message that will not wait":     {waiting: one(500), sizes: []record.Backlog{{}, one(1)}, want: 1},
	} {
		if got := fitting(quota, c.waiting, c.sizes); got != c.want {
			t.Errorf("%s: %d fit, want %d", name, got, c.want)
		}
		if got := fitting(record.Quota{}, c.waiting, c.sizes); got != len(c.sizes) {
			t.Errorf("%s: without a quota only %d fit", name, got)
		}
	}
}
