package logfold

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A sink is a folded log that a test reads.
type sink struct {
	*slog.Logger
	folder *Handler
	mu     sync.Mutex
	text   strings.Builder
}

func newSink() *sink {
	s := new(sink)
	s.folder = New(slog.NewTextHandler(s, nil))
	s.Logger = slog.New(s.folder)
	return s
}

func (s *sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *sink) want(t *testing.T, part string, times int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := strings.Count(s.text.String(), part); got != times {
		t.Errorf("%q is there %d times, want %d:\n%.3000s", part, got, times, &s.text)
	}
}

func TestRepeatsAreCountedAndReportedAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSink()
		for n := range 100 {
			s.With("channel", "a").Warn("stuck", "n", n)
			s.Warn("stuck", "channel", "b", "n", n)
		}
		s.Warn("stuck", "channel", "b", "device", "d")
		s.Error("stuck", "channel", "b")
		s.want(t, "\n", 2*maxRepeats+2)

		time.Sleep(window)
		synctest.Wait()
		s.want(t, "channel=a n=99 repeats=90\n", 1)
		s.want(t, "channel=b n=99 repeats=90\n", 1)
		s.Warn("stuck", "channel", "a", "n", "afresh")
		s.folder.Flush()
		s.want(t, "n=afresh\n", 1)
		s.want(t, "repeats", 2)
	})
}

func TestTheLastReportGivesThePresentState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSink()
		for n := range 41 {
			s.Info([]string{"paused", "resumed"}[n%2])
			time.Sleep(time.Millisecond)
		}
		s.folder.Flush()
		if !strings.HasSuffix(s.text.String(), "msg=paused repeats=11\n") {
			t.Errorf("the log is\n%s", &s.text)
		}
	})
}

func TestAFloodOfVariedLinesHidesNoEventAndNoOtherChannel(t *testing.T) {
	s := newSink()
	for n := range 1000 {
		s.Warn(fmt.Sprint("noise ", n), "channel", "loud")
	}
	s.Warn("down", "channel", "loud", "event", "device.unhealthy")
	s.Warn("quiet", "channel", "other")
	s.folder.Flush()
	s.want(t, "\n", maxLinesPerOrigin+3)
	s.want(t, `msg="noise 999" channel=loud varied=980`, 1)
}

func TestAFloodFromManyOriginsIsBounded(t *testing.T) {
	s := newSink()
	var writers sync.WaitGroup
	for w := range 3 {
		writers.Go(func() {
			for n := range maxLines {
				s.Warn("noise", "device", fmt.Sprint(w, n))
			}
		})
	}
	writers.Wait()
	if len(s.folder.counts.lines) > maxLines+1 || len(s.folder.counts.linesPerOrigin) > maxLines {
		t.Errorf("%d lines are held", len(s.folder.counts.lines))
	}
	s.folder.Flush()
	s.want(t, "\n", maxLines+1)
	s.want(t, fmt.Sprint("varied=", 2*maxLines), 1)
}

func TestAuthoredLinesAreAllWritten(t *testing.T) {
	s := newSink()
	for range 100 {
		s.InfoContext(WithUserText(t.Context()), "seen")
	}
	s.want(t, "msg=seen\n", 100)
}
