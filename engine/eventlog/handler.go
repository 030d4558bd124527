package eventlog

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/logfold"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

const (
	maxText       = 1000
	maxValue      = 4000
	maxAttributes = 32
)

// A teeHandler sends each line to the server's log, and those worth keeping to the event log as well.
type teeHandler struct{ server, events slog.Handler }

func (h teeHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || h.server.Enabled(ctx, level)
}

func (h teeHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return teeHandler{h.server.WithAttrs(attrs), h.events.WithAttrs(attrs)}
}

func (h teeHandler) WithGroup(name string) slog.Handler {
	return teeHandler{h.server.WithGroup(name), h.events.WithGroup(name)}
}

func (h teeHandler) Handle(ctx context.Context, record slog.Record) error {
	kept := record.Level >= slog.LevelWarn
	for attr := range record.Attrs {
		if attr.Key == "event" && record.Level >= slog.LevelInfo {
			kept = true
		}
	}
	public := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		// A message's reason may quote its body, and the server's log is not protected by roles.
		if kept && attr.Key == "reason" {
			attr.Value = slog.StringValue("[in the event log]")
		}
		public.AddAttrs(attr)
	}
	if kept {
		if logfold.IsUserText(ctx) {
			record.Message = "a log device wrote a line to a message's history"
		}
		// ctx is not passed on, so that a line from a log device is folded like any other.
		if err := h.events.Handle(context.Background(), record); err != nil {
			return err
		}
	}
	if !h.server.Enabled(ctx, record.Level) {
		return nil
	}
	return h.server.Handle(ctx, public)
}

// An eventHandler turns lines into events, and adds them to a log's buffer.
type eventHandler struct {
	log *Log
	// bound has what the logger's own attributes say, and group is the prefix of names from here on.
	bound telemetry.Event
	group string
}

func (eventHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h eventHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.bound = h.event(attrs)
	return h
}

func (h eventHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

func (h eventHandler) Handle(_ context.Context, record slog.Record) error {
	e := h.event(slices.Collect(record.Attrs))
	e.At = record.Time
	e.Level = record.Level
	e.Text = truncate(record.Message, maxText)
	h.log.add(e)
	return nil
}

func (h eventHandler) event(attrs []slog.Attr) telemetry.Event {
	e := h.bound
	e.Attributes = map[string]string{}
	maps.Copy(e.Attributes, h.bound.Attributes)
	for _, attr := range attrs {
		name := h.group + attr.Key
		value := truncate(attr.Value.Resolve().String(), maxValue)
		switch {
		case name == "event":
			e.Kind = value
		case name == "channel":
			e.Channel = value
		case name == "device":
			e.Device = value
		case value != "" && len(e.Attributes) < maxAttributes:
			e.Attributes[truncate(name, maxText)] = value
		}
	}
	return e
}

func truncate(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
