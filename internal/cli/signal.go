package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalContext returns a context that ends at SIGINT or SIGTERM.
func signalContext() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

// untilSignal calls run with a context that ends at the first SIGINT or
// SIGTERM, and one that ends at the second. A third ends the process.
func (p *process) untilSignal(run func(ctx, hurry context.Context) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	hurry, cancelHurry := context.WithCancel(context.Background())
	defer stop()
	defer cancelHurry()

	ended := make(chan error, 1)
	go func() { ended <- run(ctx, hurry) }()
	for {
		select {
		case err := <-ended:
			signal.Stop(signals)
			return err
		case <-signals:
			if ctx.Err() == nil {
				p.log.Info("stopping; a second signal hurries it")
				stop()
			} else {
				p.log.Info("hurrying")
				cancelHurry()
				signal.Stop(signals)
			}
		}
	}
}
