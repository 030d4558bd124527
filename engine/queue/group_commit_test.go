package queue

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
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
