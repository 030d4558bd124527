package sqstest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/sqstest"
)

func TestSendSplitsBatchesAndKeepsEqualBodies(t *testing.T) {
	s := sqstest.Start(t)
	_, url := s.Queue(t, true, nil)
	s.Send(t, url, "g", slices.Repeat([]string{"same"}, 23)...)
	s.Send(t, url, "g", slices.Repeat([]string{strings.Repeat("x", 200<<10)}, 7)...)
	if depth := s.Depth(t, url); depth != 30 {
		t.Fatalf("depth %d, want 30", depth)
	}
}
