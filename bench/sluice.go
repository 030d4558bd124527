package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/node"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// The settings of the queue in each mode. Everything else has its default.
const (
	regularMode     = "mode: regular"
	batchMode       = "mode: batch, batch: {max_count: 500}"
	lanesMode       = "concurrency: 64"
	synchronousMode = "mode: synchronous"
)

// lanes is the concurrency of lanesMode, and laneKeys is how many keys the lanes share.
const (
	lanes    = 64
	laneKeys = 1000
)

// A channelSpec describes identical channels: a source, a queue and devices. Zero fields have defaults.
type channelSpec struct {
	// queue has the queue's settings. source and devices replace the tap and the sink.
	queue, source, devices string
	// keys is how many keys the messages have in each channel. With none, all messages are in one strict order.
	keys     int
	channels int
	corpus   *corpus
	// checker replaces the default, which checks the order of each key.
	checker *checker
}

// A sluice is the real engine, fed through a source that the benchmark controls.
type sluice struct {
	channelSpec
	node     *node.Node
	operator *operate.Operator
	queues   []*operate.Queue
	taps     []tap
	// file is the path of the file that the source is to read, if it reads one.
	file string
}

func sluiceOpener(r *rig, spec channelSpec) opener {
	return func(ctx context.Context) (subject, error) {
		url, err := r.database(ctx)
		if err != nil {
			return subject{}, err
		}
		return startSluice(ctx, r, url, spec)
	}
}

func startSluice(ctx context.Context, r *rig, url string, spec channelSpec) (subject, error) {
	spec.corpus = cmp.Or(spec.corpus, r.corpus)
	spec.channels = max(spec.channels, 1)
	spec.checker = cmp.Or(spec.checker, newChecker(max(spec.keys, 1)))
	s := &sluice{channelSpec: spec}
	var files []*config.Channel
	for i := range spec.channels {
		s.taps = append(s.taps, make(tap))
		text := fmt.Sprintf("name: c%d\ndevices:\n- {name: in, %s}\n- {name: q, type: queue, %s}\n%s",
			i, cmp.Or(spec.source, "type: tap"), spec.queue, cmp.Or(spec.devices, "- {name: out, type: sink}\n"))
		kinds := append(builtin.Kinds(), s.taps[i].kind(), sink{spec.checker}.kind())
		file, findings := config.Loader{Kinds: kinds}.Parse("bench.yaml", []byte(text))
		if findings != nil {
			return subject{}, errors.New(findings.String())
		}
		files = append(files, file)
	}
	db, err := repository.Open(ctx, url)
	if err != nil {
		return subject{}, err
	}
	r.onCleanup(func() error { db.Close(); return nil })
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s.node, err = node.New(ctx, db, files, engine.Options{Log: log}, alert.Options{})
	if err != nil {
		return subject{}, err
	}
	s.operator = s.node.As(account.Administrator)
	r.onCleanup(func() error { s.node.Close(); return nil })
	for _, file := range files {
		q, err := s.operator.Queue(file.Name, "q")
		if err != nil {
			return subject{}, err
		}
		s.queues = append(s.queues, q)
	}
	if err := s.pause(ctx); err != nil {
		return subject{}, err
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() { ended <- s.node.Run(running, running) }()
	r.onCleanup(func() error { stop(); return <-ended })
	return subject{system: s, checker: spec.checker, url: url}, waitUntil(ctx, func() (bool, error) {
		status, err := s.queues[0].Status(ctx)
		return err == nil && status.Owner != "", err
	})
}

func (s *sluice) pause(ctx context.Context) error {
	if s.source != "" {
		return s.operator.PauseSource(ctx, s.queues[0].Channel, "bench", "")
	}
	for _, q := range s.queues {
		if err := q.Pause(ctx, "bench", ""); err != nil {
			return err
		}
	}
	return nil
}

func (s *sluice) start(ctx context.Context) error {
	if s.source != "" {
		return s.operator.ResumeSource(ctx, s.queues[0].Channel)
	}
	for _, q := range s.queues {
		if err := q.Resume(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *sluice) put(ctx context.Context, from, to int) error { return s.putIn(ctx, 0, from, to, 1) }

// putIn stores a range of messages in one channel. With a step above 1 it skips the numbers in between.
func (s *sluice) putIn(ctx context.Context, channel, from, to, step int) error {
	messages := make([]*devices.Message, 0, (to-from)/step+1)
	for n := from; n < to; n += step {
		m := devices.NewMessage(s.corpus.body(n))
		m.SourceID = sourceID()
		if s.keys > 0 {
			m.Key = "key-" + strconv.Itoa(n%s.keys)
		}
		messages = append(messages, m)
	}
	select {
	case emit := <-s.taps[channel]:
		for _, verdict := range emit(ctx, messages...) {
			if verdict.Err != nil {
				return verdict.Err
			}
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sluice) finished(ctx context.Context, _ int) (bool, error) {
	for _, q := range s.queues {
		status, err := q.Status(ctx)
		if err != nil || status.Counts.Queued > 0 {
			return false, err
		}
		if status.Counts.Errored > 0 {
			return false, fmt.Errorf("%d messages were errored", status.Counts.Errored)
		}
	}
	return true, nil
}

// A tap is a source that passes its emit function to the benchmark.
type tap chan devices.Emit

func (t tap) kind() devices.Kind {
	return devices.SourceKind("tap", "Emits the benchmark's messages.", struct{}{}, func(struct{}, devices.Env) (devices.Source, error) {
		return t, nil
	})
}

func (t tap) Run(ctx context.Context, emit devices.Emit) error {
	for {
		select {
		case t <- emit:
		case <-ctx.Done():
			return nil
		}
	}
}

// A sink is a destination that only reports each message to the checker.
type sink struct{ *checker }

func (s sink) kind() devices.Kind {
	return devices.ProcessorKind("sink", "Records each delivery.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		return s, nil
	})
}

func (s sink) Process(_ context.Context, m *devices.Message) devices.Result {
	s.deliver(messageNumber(m.Body()))
	return devices.Pass()
}

func (s sink) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := make([]devices.Result, len(messages))
	for i, m := range messages {
		results[i] = s.Process(ctx, m)
	}
	return results
}
