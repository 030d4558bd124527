package cli

import (
	"log/slog"

	"github.com/sluice-engine/sluice/internal/logfold"
)

type logFlags struct {
	LogFormat string `enum:"text,json" default:"text" help:"The form of the log on standard error: text or json."`
	LogLevel  string `enum:"debug,info,warn,error" default:"info" help:"The lowest level that is logged: debug, info, warn or error."`
}

// startLog sets the process's logger from the flags. flush writes the counts of repeated lines that were left out.
func (f logFlags) startLog(p *process) (flush func()) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // the parser admits only names of levels
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(p.stderr, options)
	if f.LogFormat == "json" {
		handler = slog.NewJSONHandler(p.stderr, options)
	}
	folder := logfold.New(handler)
	p.log = slog.New(folder)
	return folder.Flush
}
