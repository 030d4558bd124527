// Package log has the device that writes a line to a message's history.
package log

import (
	"context"
	"log/slog"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/logfold"
)

// Config holds the settings of a log device.
type Config struct {
	Message devices.Template `yaml:"message" required:"true" doc:"The line to write."`
	Level   string           `yaml:"level" enum:"debug,info,warn,error" doc:"The line's level. A line at error level fails the message."`
	Server  bool             `yaml:"server" doc:"Writes the line to the server's log too. Secrets are masked, but bodies are not. The text is left out for a restricted message, or if the template has a secret."`
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return c.Level + ": " + c.Message.String() }

// Kind returns the log kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("log", "Writes a line to a message's history, and to the server's log if asked.",
		Config{Level: "info"}, open)
}

type logger struct {
	line  devices.Template
	level slog.Level
	// server is nil unless the line also goes to the server's log.
	server *slog.Logger
	// restricted is true if any line may contain a secret.
	restricted bool
}

func open(c Config, env devices.Env) (devices.Processor, error) {
	l := logger{line: c.Message, restricted: env.Restricted}
	if err := l.level.UnmarshalText([]byte(c.Level)); err != nil {
		return nil, err
	}
	if c.Server {
		l.server = env.Log
	}
	return l, nil
}

// Process passes the message at every level. The engine itself fails a message
// that has a line at error level, from any device.
func (l logger) Process(ctx context.Context, m *devices.Message) devices.Result {
	text, err := l.line.Render(ctx, m, nil)
	if err != nil {
		return devices.Fail(err)
	}
	m.Log(l.level, text)
	if l.server != nil {
		if m.Restricted || l.restricted {
			text = "a restricted line is in the message's history"
		}
		l.server.Log(logfold.WithUserText(ctx), l.level, text, "message_id", m.ID, "trace_id", m.TraceID)
	}
	return devices.Pass()
}
