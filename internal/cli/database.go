package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/localpg"
)

// privateDatabase starts the PostgreSQL under dir, and starts it again if it
// dies, until stop is called. ctx bounds only the first start.
func privateDatabase(ctx context.Context, dir string, log *slog.Logger) (url string, stop func() error, err error) {
	options := localpg.Options{Dir: dir, Log: log}
	first, err := localpg.Start(ctx, options)
	if err != nil {
		return "", nil, err
	}
	keeping, cancel := context.WithCancel(context.WithoutCancel(ctx))
	closed := make(chan error, 1)
	go func() { closed <- keep(keeping, first, options) }()
	return first.URL, func() error {
		cancel()
		return <-closed
	}, nil
}

func keep(ctx context.Context, server *localpg.Server, options localpg.Options) error {
	for {
		select {
		case <-ctx.Done():
			return server.Close()
		case <-server.Done():
		}
		err := server.Close()
		for failures := 1; ; failures++ {
			options.Log.Warn("the private PostgreSQL is down; starting it again", "cause", err)
			if !backoff.Sleep(ctx, backoff.Policy{Initial: time.Second, Max: 30 * time.Second}.Wait(failures)) {
				return err
			}
			if server, err = localpg.Start(ctx, options); err == nil {
				break
			}
		}
	}
}
