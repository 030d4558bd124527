package sqstest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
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

// A logger records what a test logs.
type logger struct {
	testing.TB
	said string
}

func (l *logger) Logf(format string, args ...any) { l.said += fmt.Sprintf(format, args...) }

func TestADeviationSendsATestToTheLocalServerAndLogsIt(t *testing.T) {
	other := sqstest.StartLocal(t)
	t.Setenv("SLUICE_TEST_SQS_ENDPOINT", other.URL)
	t.Setenv("SLUICE_TEST_SQS_SERVER", "moto")
	log := &logger{TB: t}
	if s := sqstest.Start(log, sqstest.RefusesEmoji); s.URL != other.URL || log.said != "" {
		t.Errorf("another server's deviation led to %s, and logged %q", s.URL, log.said)
	}
	if s := sqstest.Start(log, sqstest.RefusesEmoji, sqstest.LacksMoveTasks); s.URL == other.URL || !strings.Contains(log.said, "moto has no message move tasks") {
		t.Errorf("its own deviation led to %s, and logged %q", s.URL, log.said)
	}
}
