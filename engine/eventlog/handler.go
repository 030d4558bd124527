package eventlog

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/logfold"
	"github.com/sluice-engine/sluice/repository"
)

const (
	maxText       = 1000
	maxValue      = 4000
	maxAttributes = 32
)

// A fork sends each line to the server's log, and those worth keeping to the event log as well.
type fork struct{ server, events slog.Handler }

func (f fork) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || f.server.Enabled(ctx, level)
}

func (f fork) WithAttrs(attrs []slog.Attr) slog.Handler {
	return fork{f.server.WithAttrs(attrs), f.events.WithAttrs(attrs)}
}

func (f fork) WithGroup(name string) slog.Handler {
	return fork{f.server.WithGroup(name), f.events.WithGroup(name)}
}

func (f fork) Handle(ctx context.Context, record slog.Record) error {
	kept := record.Level >= slog.LevelWarn
	for attr := range record.Attrs {
		kept = kept || attr.Key == "event" && record.Level >= slog.LevelInfo
	}
	public := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		// A message's reason may quote its body, and the server's log goes where no role guards it.
		if kept && attr.Key == "reason" {
			attr.Value = slog.StringValue("[in the event log]")
		}
		public.AddAttrs(attr)
	}
	if kept {
		if logfold.IsAuthored(ctx) {
			record.Message = "a log device wrote a line to a message's history"
		}
		// Without ctx an authored line is folded like any other.
		if err := f.events.Handle(context.Background(), record); err != nil {
			return err
		}
	}
	if !f.server.Enabled(ctx, record.Level) {
		return nil
	}
	return f.server.Handle(ctx, public)
}

// A keeper turns lines into events, and adds them to a log's buffer.
type keeper struct {
	log *Log
	// bound has what the logger's own attributes say, and group is the prefix of names from here on.
	bound repository.Event
	group string
}

func (keeper) Enabled(context.Context, slog.Level) bool { return true }

func (k keeper) WithAttrs(attrs []slog.Attr) slog.Handler {
	k.bound = k.event(attrs)
	return k
}

func (k keeper) WithGroup(name string) slog.Handler {
	k.group += name + "."
	return k
}

func (k keeper) Handle(_ context.Context, record slog.Record) error {
	e := k.event(slices.Collect(record.Attrs))
	e.At, e.Level, e.Text = record.Time, record.Level, clip(record.Message, maxText)
	k.log.add(e)
	return nil
}

func (k keeper) event(attrs []slog.Attr) repository.Event {
	e := k.bound
	e.Attributes = map[string]string{}
	maps.Copy(e.Attributes, k.bound.Attributes)
	for _, attr := range attrs {
		switch name, value := k.group+attr.Key, clip(attr.Value.Resolve().String(), maxValue); {
		case name == "event":
			e.Kind = value
		case name == "channel":
			e.Channel = value
		case name == "device":
			e.Device = value
		case value != "" && len(e.Attributes) < maxAttributes:
			e.Attributes[clip(name, maxText)] = value
		}
	}
	return e
}

func clip(s string, most int) string {
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "…"
}
