package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/dev/localpg"
)

// databaseFlags say where the database is, as the flags of serve do.
type databaseFlags struct {
	DatabaseURL string `placeholder:"URL" help:"The server's PostgreSQL. Without it the private one under --data is used."`
	Data        string `placeholder:"DIR" help:"The folder of the private PostgreSQL."`
}

// withDatabase calls run with the database's URL. It starts the private database for that time, unless a server
// already has. A signal cancels the context.
func (f databaseFlags) withDatabase(p *process, run func(ctx context.Context, url string) error) (err error) {
	ctx, cancel := signalContext()
	defer cancel()
	if f.DatabaseURL == "" {
		if f.Data == "" {
			if f.Data, err = localpg.DefaultDir(); err != nil {
				return err
			}
		}
		var exists bool
		f.DatabaseURL, exists = localpg.Find(f.Data)
		if !exists {
			return fmt.Errorf("there is no database in %s; give the server's --data or --database-url, or run sluice serve first", f.Data)
		}
	}
	if f.DatabaseURL == "" {
		url, stop, startErr := privateDatabase(ctx, f.Data, p.log)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		f.DatabaseURL = url
	}
	return run(ctx, f.DatabaseURL)
}

// privateDatabase starts the PostgreSQL under dir, and starts it again if it
// dies, until stop is called. ctx bounds only the first start.
func privateDatabase(ctx context.Context, dir string, log *slog.Logger) (url string, stop func() error, err error) {
	options := localpg.Options{Dir: dir, Log: log}
	first, err := localpg.Start(ctx, options)
	if err != nil {
		return "", nil, err
	}
	supervising, cancel := context.WithCancel(context.WithoutCancel(ctx))
	closed := make(chan error, 1)
	go func() { closed <- supervise(supervising, first, options) }()
	return first.URL, func() error {
		cancel()
		return <-closed
	}, nil
}

// supervise restarts the server each time that it exits, until ctx ends.
func supervise(ctx context.Context, server *localpg.Server, options localpg.Options) error {
	for {
		select {
		case <-ctx.Done():
			return server.Close()
		case <-server.Done():
		}
		err := server.Close()
		for failures := 1; ; failures++ {
			options.Log.Warn("the private PostgreSQL is down; starting it again", "cause", err)
			wait := backoff.Policy{Initial: time.Second, Max: 30 * time.Second}.Wait(failures)
			if !backoff.Sleep(ctx, wait) {
				return err
			}
			server, err = localpg.Start(ctx, options)
			if err == nil {
				break
			}
		}
	}
}
