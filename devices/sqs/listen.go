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
	defaults := ListenConfig{MaxMessages: maxBatch, Commit: "at-least-once", ReceiveOptions: ReceiveOptions{Wait: defaultWait}}
	return devices.SourceKind("sqs-listen", "Takes messages from an Amazon SQS queue, and deletes each once it is stored.", defaults, openListener)
}

func openListener(c ListenConfig, env devices.Env) (devices.Source, error) {
	health := &health{report: env.Health}
	return &listener{
		config: c,
		client: newClient(c.Target),
		health: health,
		intake: newIntake(c.ReceiveOptions, env, c.deletes(), health),
	}, nil
}

// ListenConfig holds the settings of sqs-listen.
type ListenConfig struct {
	Target
	MaxMessages  int           `yaml:"max_messages" doc:"The most messages that one receive asks for, from 1 to 10. Sluice asks for only 1 if a rejected FIFO message could move later ones to the dead-letter queue."`
	Concurrency  *int          `yaml:"concurrency" doc:"A fixed number of concurrent receives on a node, up to 100. By default it follows the backlog, from 1 to 16, or is 1 with commit: process-managed. An empty queue is polled by one. Set 1 to store a standard queue's messages in the order received."`
	PollInterval time.Duration `yaml:"poll_interval" doc:"A pause after each poll that brings nothing."`
	Visibility   time.Duration `yaml:"visibility" doc:"How long SQS hides a received message, from 1s to 12h. It is renewed after a third of that time. The default is the queue's, or 30s if that is 0 or cannot be read."`
	Singleton    bool          `yaml:"singleton" doc:"Listen on one node only. A FIFO queue keeps its order without it."`
	Commit       string        `yaml:"commit" enum:"at-least-once,process-managed" doc:"Whether a message is deleted once it is stored, or left for a later sqs-delete."`
	ReceiveOptions
}

func (c ListenConfig) deletes() bool { return c.Commit != processManaged }

// scales reports whether the number of receivers follows the backlog. It does
// not if stored messages stay in SQS. A fast store is then no sign that the
// channel keeps up, and more receives would only hide more messages.
func (c ListenConfig) scales() bool { return c.Concurrency == nil && c.deletes() }

func (c ListenConfig) initialReceivers() int {
	if c.Concurrency == nil {
		return 1
	}
	return *c.Concurrency
}

// Describe implements [devices.Describer].
func (c ListenConfig) Describe() string { return "from " + c.name() }

// Validate implements [devices.Validator].
func (c ListenConfig) Validate() []devices.Problem {
	p := append(c.problems(), c.receiveProblems(c.Visibility)...)
	if c.MaxMessages < 1 || c.MaxMessages > maxBatch {
		p.add("max_messages", "max_messages must be from 1 to %d, which is the limit of SQS", maxBatch)
	}
	if n := c.initialReceivers(); n < 1 || n > maxConcurrency {
		p.add("concurrency", "concurrency must be from 1 to %d; leave it out to follow the backlog", maxConcurrency)
	}
	return p
}

// A listener is an sqs-listen device. Its receivers share its fields, which are
// all safe for concurrent use.
type listener struct {
	config ListenConfig
	client *client
	intake *intake
	health *health
	// polling is locked for reading during each receive. See [listener.awaitPolls].
	polling sync.RWMutex
}

// IsSingleton implements [devices.Singleton].
func (l *listener) IsSingleton() bool { return l.config.Singleton }

// Run implements [devices.Source].
func (l *listener) Run(ctx context.Context, emit devices.Emit) error {
	l.intake.renewer.resume(l.client, l.config.Visibility)
	newReceiverPool(l, emit).run(ctx)
	return nil
}

// Close implements [io.Closer].
func (l *listener) Close() error {
	l.intake.renewer.close()
	return l.client.Close()
}
