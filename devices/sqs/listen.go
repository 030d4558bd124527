package sqs

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	minWait = time.Second
	maxWait = 20 * time.Second
)

// ListenKind returns the sqs-listen device.
func ListenKind() devices.Kind {
	return devices.SourceKind("sqs-listen", "Takes messages from an Amazon SQS queue, and deletes each once it is stored.",
		ListenConfig{Wait: 5 * time.Second},
		func(c ListenConfig, env devices.Env) (devices.Source, error) {
			return &listener{config: c, client: newClient(c.Target), log: env.Log, health: &health{report: env.Health}}, nil
		})
}

// ListenConfig holds the settings of sqs-listen.
type ListenConfig struct {
	Target
	Wait time.Duration `yaml:"wait" doc:"How long one poll waits for messages, from 1s to 20s. A longer wait makes fewer requests, and a slower stop."`
}

// Describe implements [devices.Describer].
func (c ListenConfig) Describe() string { return "from " + c.name() }

// Validate implements [devices.Validator].
func (c ListenConfig) Validate() []devices.Problem {
	p := c.problems()
	p.checkSeconds("wait", c.Wait, minWait, maxWait)
	return p
}

// A listener is what its receivers share, all of it safe for concurrent use.
type listener struct {
	config ListenConfig
	client *client
	log    *slog.Logger
	health *health
}

// Run implements [devices.Source].
func (l *listener) Run(ctx context.Context, emit devices.Emit) error {
	(&receiver{listener: l, emit: emit}).run(ctx)
	return nil
}

// Close implements [io.Closer].
func (l *listener) Close() error { return l.client.Close() }
