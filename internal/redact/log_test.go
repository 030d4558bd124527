package redact_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/redact"
)

func TestLoggerMasksMessagesAndAttributes(t *testing.T) {
	var out strings.Builder
	log := redact.New("hunter2").Logger(slog.New(slog.NewTextHandler(&out, nil)))
	log.With("early", "hunter2").WithGroup("g").Info("saw hunter2",
		"error", errors.New("bad hunter2"), slog.Group("inner", "text", "hunter2"), "count", 3)
	if got := out.String(); strings.Count(got, redact.Mask) != 4 || strings.Contains(got, "hunter2") || !strings.Contains(got, "g.count=3") {
		t.Errorf("got %s", got)
	}
}
