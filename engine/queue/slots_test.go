package queue

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// slotUsers records the order in which callers get slots.
type slotUsers struct {
	slots    slots
	mu       sync.Mutex
	acquired []string
}

func newSlotUsers(free int) *slotUsers {
	return &slotUsers{slots: slots{free: free, inUse: map[string]bool{}}}
}

// start lets a caller ask for a slot, and returns when it has one or is waiting.
func (u *slotUsers) start(ctx context.Context, caller string, names []string) {
	go func() {
		if err := u.slots.acquire(ctx, names); err != nil {
			caller += " gave up"
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		u.acquired = append(u.acquired, caller)
	}()
	synctest.Wait()
}

func (u *slotUsers) want(t *testing.T, callers ...string) {
	t.Helper()
	synctest.Wait()
	if !slices.Equal(u.acquired, callers) {
		t.Fatalf("got %q, want %q", u.acquired, callers)
	}
}

func TestSlotsGoInArrivalOrderAndNeverToTwoCallersOfOneKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newSlotUsers(2)
		for _, caller := range []string{"a1", "a2", "b1", "a3", "c1"} {
			u.start(t.Context(), caller, slotNames(caller[:1], "", ""))
		}
		u.want(t, "a1", "b1")
		u.slots.release(slotNames("a", "", ""))
		u.want(t, "a1", "b1", "a2")
		u.slots.release(slotNames("b", "", ""))
		u.want(t, "a1", "b1", "a2", "c1")
		u.slots.release(slotNames("a", "", ""))
		u.want(t, "a1", "b1", "a2", "c1", "a3")
	})
}

func TestOnlyEqualValuesOfTheSameKindExcludeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newSlotUsers(10)
		u.start(t.Context(), "key", slotNames("x", "", ""))
		u.start(t.Context(), "source id", slotNames("", "x", ""))
		u.start(t.Context(), "dedup key", slotNames("", "", "x"))
		u.start(t.Context(), "redelivery", slotNames("y", "x", ""))
		u.want(t, "key", "source id", "dedup key")
		u.slots.release(slotNames("", "x", ""))
		u.want(t, "key", "source id", "dedup key", "redelivery")
	})
}

func TestACallerThatGivesUpUsesNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newSlotUsers(1)
		ctx, cancel := context.WithCancel(t.Context())
		u.start(t.Context(), "first", nil)
		u.start(ctx, "second", nil)
		u.start(t.Context(), "third", nil)
		cancel()
		u.want(t, "first", "second gave up")
		u.slots.release(nil)
		u.want(t, "first", "second gave up", "third")
	})
}
