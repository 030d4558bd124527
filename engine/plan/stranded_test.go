package plan

import (
	"strings"
	"testing"
)

func TestAQueueThatAnotherNodeRunsIsNotStranded(t *testing.T) {
	for _, s := range []Stranded{{Settled: 5}, {Waiting: 2, Errored: 1}} {
		s.Nodes = []string{"b"}
		if advice := s.String(); s.Count() != 0 || strings.Contains(advice, "purge") || !strings.Contains(advice, "loaded on b") {
			t.Errorf("%d are stranded, with the advice %q", s.Count(), advice)
		}
	}
}
