package queue

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRequestsThatArriveDuringACommitShareTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []int
		want  [][]int
	}{
		"small requests":      {sizes: []int{1, 1, 1, 1}, want: [][]int{{0}, {1, 2, 3}}},
		"up to the limit":     {sizes: []int{1, maxCommitBytes - 1, 1, 1}, want: [][]int{{0}, {1, 2}, {3}}},
		"one above the limit": {sizes: []int{1, 1, maxCommitBytes + 1, 1}, want: [][]int{{0}, {1}, {2}, {3}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				endCommit := make(chan struct{})
				var commits [][]int
				g := groupCommit[int]{commit: func(requests []int) {
					<-endCommit
					commits = append(commits, requests)
				}}
				var returned atomic.Int32
				for request, size := range c.sizes {
					go func() {
						g.do(request, size)
						returned.Add(1)
					}()
					synctest.Wait()
				}
				for range c.want {
					endCommit <- struct{}{}
					synctest.Wait()
					if got, committed := int(returned.Load()), len(slices.Concat(commits...)); got != committed {
						t.Errorf("%d callers have returned, and %d requests are committed", got, committed)
					}
				}
				if !slices.EqualFunc(commits, c.want, slices.Equal) || g.running != 0 {
					t.Errorf("the commits are %v, want %v; one is still running: %t", commits, c.want, g.running != 0)
				}
			})
		})
	}
}

func TestCommitsOverlapOnlyAfterTheirGap(t *testing.T) {
	const ms = time.Millisecond
	for gap, want := range map[time.Duration]string{
		0:      "[0] at 0s, [1 2 3] at 20ms",
		5 * ms: "[0] at 0s, [1 2] at 5ms, [3] at 10ms",
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			starts := make(chan string, 4)
			g := groupCommit[int]{
				overlapAfter: func() time.Duration { return gap },
				commit: func(requests []int) {
					starts <- fmt.Sprint(requests, " at ", time.Since(began))
					time.Sleep(20 * ms)
				},
			}
			var callers sync.WaitGroup
			for request := range 4 {
				callers.Go(func() { g.do(request, 1) })
				time.Sleep(2 * ms)
			}
			callers.Wait()
			got := <-starts
			for len(starts) > 0 {
				got += ", " + <-starts
			}
			if got != want {
				t.Errorf("with a gap of %s the commits were %s, want %s", gap, got, want)
			}
		})
	}
}

func TestCommitsStartNoCloserThanTheServerTakesThem(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ roundTrip, commit, want time.Duration }{
		{roundTrip: ms / 10, commit: 30 * ms, want: 0},
		{roundTrip: 24 * ms, commit: 25 * ms, want: 6 * ms},
		{roundTrip: 24 * ms, commit: 34 * ms, want: 10 * ms},
	} {
		if got := commitGap(c.roundTrip, c.commit); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
