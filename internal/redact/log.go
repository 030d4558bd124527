package redact

import (
	"context"
	"log/slog"
)

// Logger returns a logger that masks every secret before log sees it.
func (r *Redactor) Logger(log *slog.Logger) *slog.Logger {
	if r == nil {
		return log
	}
	return slog.New(handler{log.Handler(), r})
}

type handler struct {
	slog.Handler
	redactor *Redactor
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, h.redactor.String(record.Message), record.PC)
	for attr := range record.Attrs {
		masked.AddAttrs(h.mask(attr))
	}
	return h.Handler.Handle(ctx, masked)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	masked := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		masked[i] = h.mask(attr)
	}
	return handler{h.Handler.WithAttrs(masked), h.redactor}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.redactor}
}

// mask keeps a value's type unless its text contains a secret. It never changes
// the event, channel and device, because readers search the log by them.
func (h handler) mask(attr slog.Attr) slog.Attr {
	if attr.Key == "event" || attr.Key == "channel" || attr.Key == "device" {
		return attr
	}
	text := attr.Value.Resolve().String()
	if masked := h.redactor.String(text); masked != text {
		return slog.String(attr.Key, masked)
	}
	return attr
}
