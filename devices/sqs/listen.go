package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	maxConcurrency = 100
	processManaged = "process-managed"
)

// ListenKind returns the sqs-listen device.
func ListenKind() devices.Kind {
	return devices.SourceKind("sqs-listen", "Takes messages from an Amazon SQS queue, and deletes each once it is stored.",
		ListenConfig{MaxMessages: maxBatch, Concurrency: 1, Commit: "at-least-once", Receiving: Receiving{Wait: defaultWait}},
		func(c ListenConfig, env devices.Env) (devices.Source, error) {
			health := &health{report: env.Health}
			return &listener{config: c, client: newClient(c.Target), health: health, intake: newIntake(c.Receiving, env, c.deletes(), health)}, nil
		})
}

// ListenConfig holds the settings of sqs-listen.
type ListenConfig struct {
	Target
	MaxMessages  int           `yaml:"max_messages" doc:"The most messages that one receive asks for, from 1 to 10. It is 1 where a FIFO message could take others to the dead-letter queue."`
	Concurrency  int           `yaml:"concurrency" doc:"The most receives that a node works on at once, up to 100. An empty queue is polled by one."`
	PollInterval time.Duration `yaml:"poll_interval" doc:"A pause after each poll that brings nothing."`
	Visibility   time.Duration `yaml:"visibility" doc:"How long SQS hides a received message, from 1s to 12h. It is renewed while the message is held, and defaults to the queue's."`
	Singleton    bool          `yaml:"singleton" doc:"Listen on one node only."`
	Commit       string        `yaml:"commit" enum:"at-least-once,process-managed" doc:"Whether a message is deleted once it is stored, or left for a later sqs-delete."`
	Receiving
}

func (c ListenConfig) deletes() bool { return c.Commit != processManaged }

// Describe implements [devices.Describer].
func (c ListenConfig) Describe() string { return "from " + c.name() }

// Validate implements [devices.Validator].
func (c ListenConfig) Validate() []devices.Problem {
	p := append(c.problems(), c.receivingProblems(c.Visibility)...)
	if c.MaxMessages < 1 || c.MaxMessages > maxBatch {
		p.add("max_messages", "max_messages must be from 1 to %d; for more at a time, raise concurrency", maxBatch)
	}
	if c.Concurrency < 1 || c.Concurrency > maxConcurrency {
		p.add("concurrency", "concurrency must be from 1 to %d", maxConcurrency)
	}
	return p
}

// A listener is what its receivers share, all of it safe for concurrent use.
type listener struct {
	config ListenConfig
	client *client
	intake *intake
	health *health
}

// IsSingleton implements [devices.Singleton].
func (l *listener) IsSingleton() bool { return l.config.Singleton }

// Run implements [devices.Source].
func (l *listener) Run(ctx context.Context, emit devices.Emit) error {
	l.intake.keeper.resume(l.client, l.config.Visibility)
	watch := make(chan struct{}, 1)
	aside := &setAside{listener: l, emit: emit, slots: make(chan struct{}, maxSetAside)}
	defer aside.running.Wait()
	var receivers sync.WaitGroup
	for range l.config.Concurrency {
		receivers.Go(func() { (&receiver{listener: l, emit: emit, watch: watch, aside: aside}).run(ctx) })
	}
	receivers.Wait()
	return nil
}

// Close implements [io.Closer].
func (l *listener) Close() error {
	l.intake.keeper.close()
	return l.client.Close()
}
