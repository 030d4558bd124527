package engine

import (
	"context"
	"log/slog"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
)

// channelLog returns the logger of a channel, which masks that channel's secrets and no others.
func channelLog(server *slog.Logger, file *config.Channel) *slog.Logger {
	log := server.With("channel", file.Name)
	if erasesBodies(file) {
		log = slog.New(reasonFilter{log.Handler()})
	}
	return file.Redactor.Logger(log)
}

// erasesBodies reports whether any queue of a channel has delete_body_on.
func erasesBodies(file *config.Channel) bool {
	return slices.ContainsFunc(file.Devices, func(d config.Device) bool { return d.Queue != nil && len(d.Queue.DeleteBodyOn) > 0 })
}

// A reasonFilter keeps the reasons of messages out of the event log. A reason may quote a body that is erased later.
type reasonFilter struct{ slog.Handler }

func (h reasonFilter) Handle(ctx context.Context, line slog.Record) error {
	kept := slog.NewRecord(line.Time, line.Level, line.Message, line.PC)
	for attr := range line.Attrs {
		if attr.Key == "reason" {
			text := "details are not kept, since the channel erases bodies"
			if cause := record.Cause(attr.Value.Resolve().String()); cause != "" {
				text = cause + "; " + text
			}
			attr.Value = slog.StringValue(text)
		}
		kept.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, kept)
}

func (h reasonFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return reasonFilter{h.Handler.WithAttrs(attrs)}
}

func (h reasonFilter) WithGroup(name string) slog.Handler {
	return reasonFilter{h.Handler.WithGroup(name)}
}
